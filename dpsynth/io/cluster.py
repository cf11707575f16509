"""Connects to a Dask scheduler, and notices when it or its workers are gone.

Dask would wait for ever in either case. No task's input or result passes through here.
"""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from dpsynth.errors import InputError
from dpsynth.io import limits

Client = Any
TASK_FAILED = (
    "The Dask cluster could not finish a task. Check that its scheduler is running, and that each "
    "worker has about 2 GB for each thread."
)
_LOST = "The Dask client has lost its scheduler, or was closed. Connect it again."


@contextmanager
def connected(scheduler: str | Client | None) -> Iterator[Client | None]:
    """A client for an address, which is closed afterward. A client is left as it is."""
    if not isinstance(scheduler, str):
        yield None if scheduler is None else with_workers(scheduler)
        return
    try:
        from distributed import Client as DaskClient
    except ImportError:
        raise InputError("A scheduler needs Dask. Install dpsynth with its dask extra.") from None
    try:
        client = DaskClient(scheduler, timeout=limits.CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Start one, or correct the address."
        ) from None
    with client:
        yield with_workers(client)


def default_client() -> Client | None:
    """The caller's own client, if they have started one."""
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None


def with_workers(client: Client) -> Client:
    """The client, once it is known to be one and to have a worker."""
    if not hasattr(client, "nthreads"):
        raise InputError("The scheduler must be a Dask scheduler's address, or a Dask client.")
    if not threads(client):
        raise InputError(f"The scheduler at {client.scheduler.address} has no workers. Start some.")
    return client


def threads(client: Client) -> int:
    """How many tasks the workers can run at once."""
    if client.status != "running":
        raise InputError(_LOST)
    with noticing_loss(client):
        return int(client.sync(_threads, client))


@contextmanager
def noticing_loss(client: Client) -> Iterator[None]:
    """Say so if the block fails for want of a scheduler, which Dask's own errors never do."""
    try:
        yield
    except Exception:
        if client.status != "running":
            raise InputError(_LOST) from None
        raise


class Watchdog:
    """Ends the wait for a task if the scheduler falls silent, or has no workers for too long."""

    def __init__(self, client: Client) -> None:
        self._client, self._last_seen = client, monotonic()

    async def check(self) -> None:
        """Ask after the workers, and raise if it is time to give up."""
        if await _threads(self._client):
            self._last_seen = monotonic()
        elif monotonic() - self._last_seen > limits.PATIENCE_SECONDS:
            raise InputError(
                f"The Dask cluster has had no workers for {limits.PATIENCE_SECONDS} seconds. See "
                "in their logs why they stopped: each needs about 2 GB for each thread. Start "
                "some, and run this again."
            )


async def _threads(client: Client) -> int:
    try:
        return sum((await asyncio.wait_for(client.nthreads(), limits.PATIENCE_SECONDS)).values())
    except OSError:
        raise InputError(
            "The Dask scheduler has stopped answering. Start it again, or mend the network, and "
            "run this again."
        ) from None
