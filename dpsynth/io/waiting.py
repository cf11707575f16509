"""Waits for a Dask task, but not for ever, as Dask would with no worker or a silent scheduler."""

import asyncio
from concurrent.futures import CancelledError
from time import monotonic
from typing import Any

from distributed import KilledWorker

from dpsynth.errors import InputError

# Long enough for a worker to be replaced, since giving up loses a fit that is paid for.
PATIENCE_SECONDS = 120
_POLL_SECONDS = 1


def result(client: Any, future: Any) -> Any:
    try:
        return client.sync(_watched, client, future)
    except (KilledWorker, CancelledError, OSError):
        raise InputError(
            "The Dask cluster could not finish a task. Check that its scheduler is running, and "
            "that each worker has about 2 GB for each thread."
        ) from None


def threads(client: Any) -> int:
    """How many tasks the workers can run at once."""
    count: int = client.sync(_threads, client)
    return count


async def _watched(client: Any, future: Any) -> Any:
    """A timeout on the future itself would also cut short the transfer of a large result."""
    answer, last_seen = asyncio.ensure_future(future), monotonic()
    try:
        while not (await asyncio.wait([answer], timeout=_POLL_SECONDS))[0]:
            if await _threads(client):
                last_seen = monotonic()
            elif monotonic() - last_seen > PATIENCE_SECONDS:
                raise InputError(
                    f"The Dask cluster has had no workers for {PATIENCE_SECONDS} seconds. See in "
                    "their logs why they stopped: each needs about 2 GB for each thread. Start "
                    "some, and run this again."
                )
        return answer.result()
    finally:
        answer.cancel()


async def _threads(client: Any) -> int:
    try:
        return sum((await asyncio.wait_for(client.nthreads(), PATIENCE_SECONDS)).values())
    except OSError:
        raise InputError(
            "The Dask scheduler has stopped answering. Start it again, or mend the network, and "
            "run this again."
        ) from None
