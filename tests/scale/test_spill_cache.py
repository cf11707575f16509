"""What does not fit in memory goes to a file with no name, or stops a fit before its charge."""

import errno
import io
import os
import tempfile

import numpy as np
import pytest

from dpsynth import Ledger, Synthesizer
from dpsynth.errors import InputError
from dpsynth.io import limits, spill_cache
from dpsynth.io.reading import open_parts
from tests.scale.comparing import BY_PERSON, check_same, traced
from tests.scale.shrinking import in_parts, thinning


@pytest.fixture
def disk(monkeypatch, tmp_path):
    """A disk with `room` for so many bytes, which takes a few at a time, as a real one may."""

    class Disk(io.FileIO):
        room, refusals = 10**9, 0

        def write(self, data):
            if not Disk.room:
                Disk.refusals += 1
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            written = super().write(data[: min(Disk.room, 1000)])
            Disk.room -= written
            return written

    def temporary(**options):
        return Disk(tempfile.mkstemp(dir=tmp_path)[0], "r+")

    monkeypatch.setattr(tempfile, "TemporaryFile", temporary)
    return Disk


def test_the_file_has_no_name(path, tmp_path, monkeypatch):
    in_parts(monkeypatch)
    (folder := tmp_path / "spill").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    parts = open_parts(path)
    status = os.fstat(parts._cache._file.fileno())
    assert (status.st_nlink, status.st_mode & 0o077, list(folder.iterdir())) == (0, 0, [])
    assert status.st_size > 10_000


@pytest.mark.parametrize("name", ["absent", "visits.parquet"])
def test_a_folder_that_cannot_be_written_to(path, tmp_path, monkeypatch, name):
    monkeypatch.setenv("TMPDIR", str(tmp_path / name))
    open_parts(path)  # a short table has no need of it
    in_parts(monkeypatch)
    with pytest.raises(InputError, match=f"Cannot keep the table in .*{name}: .* Set TMPDIR"):
        Synthesizer(epsilon=1).fit(path)
    assert not Ledger().accounts()


@pytest.mark.parametrize("copies", [0.5, 1.5], ids=["reading", "gathering"])
def test_a_full_disk_is_found_before_the_charge(path, monkeypatch, disk, copies):
    in_parts(monkeypatch)
    open_parts(path)
    disk.room = int(copies * (10**9 - disk.room))
    with pytest.raises(InputError, match=r"No space left.* Set TMPDIR"):
        Synthesizer(epsilon=1).fit(path, **BY_PERSON)
    assert not Ledger().accounts()


@pytest.mark.usefixtures("brief")
def test_a_disk_that_fills_after_the_charge_costs_nothing(path, monkeypatch, disk):
    in_parts(monkeypatch)
    thinning(monkeypatch)
    original, charge = traced(path, **BY_PERSON), Ledger.charge

    def filling(ledger, **request):
        disk.room = 100
        return charge(ledger, **request)

    monkeypatch.setattr(Ledger, "charge", filling)
    check_same(original, path, **BY_PERSON)
    assert disk.refusals > 1


def test_values_come_back_from_disk_and_memory_stays_bounded(monkeypatch):
    monkeypatch.setattr(limits, "CACHE_BYTES", 2000)
    kept = spill_cache.SpillCache()
    for at in range(20):
        kept.put(at, np.full(100, at))
    for at in [*range(20), *range(19, -1, -1)]:
        assert kept.cached(at, pytest.fail).tolist() == [at] * 100
        assert sum(value.nbytes for value, *_ in kept._held.values()) <= 2000
    assert os.fstat(kept._file.fileno()).st_size < 20 * 1200  # each is written once
