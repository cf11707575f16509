"""A table's parts on a Dask cluster. Its scheduler and workers see real rows, so are trusted."""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from dpsynth.errors import InputError
from dpsynth.io.parts import Part, Parts, Sorter
from dpsynth.io.reading.raw import RawTable, joined

S = TypeVar("S")
T = TypeVar("T")
Client = Any
_CONNECT_SECONDS = 10
_LOST = "The Dask client has lost its scheduler, or was closed. Connect it again."


@contextmanager
def connected(scheduler: str | Client | None) -> Iterator[Client | None]:
    """A client for an address, which is closed afterward. A client is left as it is."""
    if scheduler is None:
        yield None
        return
    if not isinstance(scheduler, str):
        yield with_workers(scheduler)
        return
    try:
        from distributed import Client as DaskClient
    except ImportError:
        raise InputError("A scheduler needs Dask. Install dpsynth with its dask extra.") from None
    try:
        client = DaskClient(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Start one, or correct the address."
        ) from None
    with client:
        yield with_workers(client)


def with_workers(client: Client) -> Client:
    """Dask would wait for ever for the first."""
    if not hasattr(client, "nthreads"):
        raise InputError("The scheduler must be a Dask scheduler's address, or a Dask client.")
    if not _threads(client):
        raise InputError(f"The scheduler at {client.scheduler.address} has no workers. Start some.")
    return client


def _threads(client: Client) -> int:
    from dpsynth.io import waiting

    if client.status != "running":
        raise InputError(_LOST)
    with _noticing_loss(client):
        return waiting.threads(client)


@contextmanager
def _noticing_loss(client: Client) -> Iterator[None]:
    """Without its scheduler a client fails in many ways, none of which says so."""
    try:
        yield
    except Exception:
        if client.status != "running":
            raise InputError(_LOST) from None
        raise


def in_order(client: Client, work: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
    """Each result once, however often its task was retried. Only a few are ever pending."""
    from dpsynth.io.waiting import result

    ahead, pending = 2 * max(_threads(client), 1), deque[Any]()
    with _noticing_loss(client):
        for item in items:
            pending.append(client.submit(work, item, pure=False))
            if len(pending) > ahead:
                yield result(client, pending.popleft())
        while pending:
            yield result(client, pending.popleft())


class ClusterParts(Parts):
    """A lost part is read again from its source, which must therefore not change meanwhile."""

    def __init__(self, client: Client, tables: Sequence[Any]) -> None:
        """`tables` are futures. All are waited for, so that a bad one fails before any charge."""
        self._client = client
        self._parts = client.map(Part, tables, range(len(tables)), pure=False)
        first, *_ = self.map(_header)
        self._describe(first)

    def map(self, work: Callable[[Part], T]) -> Iterator[T]:
        return in_order(self._client, work, self._parts)

    def transform(self, change: Callable[[Part], RawTable], is_paid: bool = False) -> Parts:
        with _noticing_loss(self._client):
            return ClusterParts(self._client, self._client.map(change, self._parts, pure=False))

    def regroup(self, sorter: Sorter) -> Parts:
        client, count = self._client, len(self)
        cut = partial(Part.pieces, sorter=sorter, groups=count)
        with _noticing_loss(client):
            cuts = client.map(cut, self._parts, pure=False)
            groups = (client.map(operator.itemgetter(at), cuts, pure=False) for at in range(count))
            tables = [client.submit(joined, group, pure=False) for group in groups]
            return ClusterParts(client, tables)


def _header(part: Part) -> RawTable:
    raw = part.raw
    return RawTable(raw.names, {}, raw.stored_types, raw.library)
