"""A real cluster of two processes on loopback."""

import asyncio
import os
import signal
import socket
import threading
import time

import pandas as pd
import pyarrow.parquet as pq
import pytest

import dpsynth
from dpsynth import Ledger, Synthesizer
from dpsynth.cli.main import main
from dpsynth.errors import InputError
from dpsynth.io import cluster, limits
from dpsynth.io.parts import ClusterParts, in_order
from dpsynth.io.reading import open_parts, parquet
from dpsynth.io.sources import TableFile
from tests.guarantee.tables import SCHEMA
from tests.scale.comparing import (
    BY_PERSON,
    BY_ROW,
    HISTORIES,
    MARGINAL,
    NETWORKS,
    POLICY,
    VISITS,
    check_same,
    traced,
)
from tests.scale.shrinking import cells_of, in_parts, thinning

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
frames = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.usefixtures("brief")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
# Even with no dashboard, a scheduler serves its health over HTTP.
LOOPBACK["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def three_parts(monkeypatch):
    in_parts(monkeypatch, rows=400)


def refused(data, match, **options):
    with pytest.raises(InputError, match=match):
        Synthesizer(epsilon=1).fit(data, **options)
    assert not Ledger().accounts()


@pytest.mark.parametrize(
    "options",
    [BY_ROW, BY_ROW | {"schema": SCHEMA}, BY_PERSON, BY_PERSON | {"schema": SCHEMA}],
    ids=["rows", "rows and schema", "people", "people and schema"],
)
def test_the_same_queries_answers_and_model(client, path, monkeypatch, options):
    original = traced(path, **options)
    in_parts(monkeypatch, rows=400)
    assert len(open_parts(path, client=client)) == 3
    check_same(original, path, scheduler=client, **options)


@pytest.mark.usefixtures("three_parts")
def test_a_killed_worker_changes_neither_the_result_nor_the_charge(client, path, monkeypatch):
    """With a cap that bites and thinning, so that lost parts must toss the same coins again."""
    thinning(monkeypatch, rows=400)
    options = BY_PERSON | {"max_rows_per_person": 2}
    original, killed = traced(path, scheduler=client, **options), []

    def killing(client, work, parts):
        """After one part has answered a query of the thinned table, and while others are at it."""
        for result in in_order(client, work, parts):
            yield result
            if not killed and "Products(" in repr(work):
                (holder,) = client.who_has(parts[-1:])[parts[-1].key]
                killed.append(client.run(os.getpid, workers=[holder])[holder])
                os.kill(killed[0], signal.SIGKILL)

    monkeypatch.setattr("dpsynth.io.parts.in_order", killing)
    check_same(original, path, scheduler=client, **options)
    assert killed
    client.wait_for_workers(2, timeout=60)


def test_a_task_that_runs_twice_counts_once(client, tmp_path):
    def work(number):
        with (tmp_path / "runs").open("a") as runs:
            runs.write(str(number))
        if (tmp_path / "runs").read_text().count("2") == 1 and number == 2:
            raise distributed.Reschedule
        return number

    assert list(in_order(client, work, range(8))) == list(range(8))
    assert (tmp_path / "runs").read_text().count("2") == 2


@pytest.mark.usefixtures("three_parts")
@pytest.mark.parametrize("name", ["pate", "dpsgd"])
def test_a_network(client, path, name):
    original = traced(path, method=NETWORKS[name], **BY_PERSON)
    check_same(original, path, method=NETWORKS[name], scheduler=client, **BY_PERSON)


@pytest.mark.usefixtures("three_parts")
def test_histories(client, path):
    options = BY_PERSON | {"method": HISTORIES, "time": "admitted", "schema": SCHEMA}
    original = traced(path, **options)
    assert original.receipt.method == HISTORIES["method"]
    check_same(original, path, scheduler=client, **options)


@pytest.mark.usefixtures("three_parts")
def test_a_release(client, path, tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    options = {"out": tmp_path / "release", "policy": tmp_path / "policy.toml", "schema": SCHEMA}
    outcome = dpsynth.release(path, epsilon=9, scheduler=client, **options, **MARGINAL, **BY_PERSON)
    assert outcome.verdict == "pass"


@pytest.mark.usefixtures("three_parts")
def test_the_command_line_and_a_seed(client, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    there = f"--scheduler {client.scheduler.address}"
    for line in (
        f"synthesize {path.name} --epsilon 8 --out o.csv --model m --set steps=2 {there}",
        f"sample m --rows 1000 --seed 5 --out there.parquet {there}",
        "sample m --rows 1000 --seed 5 --out here.parquet",
    ):
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        assert ending.value.code == 0
    assert pq.read_metadata("there.parquet").num_row_groups == 3
    assert pq.read_table("there.parquet") == pq.read_table("here.parquet")
    rows = pd.read_parquet("there.parquet")
    assert rows["patient_id"].nunique() == 1000
    assert rows["age"][:400].tolist() != rows["age"][400:800].tolist()


@pytest.mark.usefixtures("three_parts")
def test_a_dask_frame_with_and_without_a_client(client):
    frame = VISITS.frame()
    original, cut = traced(frame, **BY_PERSON), frames.from_pandas(frame, npartitions=3)
    assert not isinstance(open_parts(cut), ClusterParts)
    check_same(original, cut, **BY_PERSON)
    check_same(original, cut, scheduler=client, **BY_PERSON)
    with distributed.Client(client.scheduler.address):
        assert isinstance(open_parts(cut), ClusterParts)


@pytest.mark.usefixtures("three_parts")
def test_small_files_share_a_part(client, tmp_path):
    (folder := tmp_path / "table").mkdir()
    for at in range(40):
        pd.DataFrame({"n": range(10 * at, 10 * at + 10)}).to_parquet(folder / f"{at:02}.parquet")
    parts = open_parts(folder, client=client)
    assert len(parts) == 2
    assert cells_of(parts) == {"n": list(map(str, range(400)))}


def test_no_scheduler(path, monkeypatch):
    monkeypatch.setattr(limits, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        refused(path, "No Dask scheduler answers", scheduler=address)
    refused(path, "address, or a Dask client", scheduler=8786)


def test_no_workers(path):
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as idle:
        refused(path, "has no workers", scheduler=idle.scheduler_address)
        with distributed.Client(idle) as own:
            refused(path, "has no workers", scheduler=own)
            refused(frames.from_pandas(VISITS.frame()), "has no workers")
        refused(path, "was closed", scheduler=own)


@pytest.fixture
def doomed(monkeypatch):
    """A cluster to break, and little patience with it."""
    monkeypatch.setattr(limits, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(limits, "POLL_SECONDS", 0.05)
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp://"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),  # or closing takes 30
        distributed.LocalCluster(**options, **LOOPBACK) as doomed,
    ):
        yield doomed


def end_the_worker(doomed):
    doomed.sync(doomed.workers[0].close)


def end_the_scheduler(doomed):
    doomed.sync(doomed.scheduler.close)


def silence_the_scheduler(doomed):
    doomed.scheduler.handlers["ncores"] = lambda workers: asyncio.sleep(1)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (end_the_worker, "has had no workers for 0.5 seconds.*Start some"),
        (end_the_scheduler, "has lost its scheduler|scheduler has stopped|scheduler is running"),
        (silence_the_scheduler, "scheduler has stopped answering"),
    ],
)
def test_a_cluster_that_fails_in_the_middle_of_a_fit(doomed, path, mishap, message):
    mishaps = [mishap]

    def progress(*_):
        while mishaps:
            mishaps.pop()(doomed)

    with pytest.raises(InputError, match=message):
        Synthesizer(epsilon=1).fit(path, scheduler=doomed.scheduler_address, progress=progress)
    assert Ledger().accounts()[0].spent_epsilon == pytest.approx(1)


def test_an_audit_of_a_method(client):
    def copier(frame):
        assert distributed.get_worker()
        return frame

    assert dpsynth.audit_method(copier, epsilon=1, runs=4, scheduler=client).refuted
    with pytest.raises(InputError, match="ZeroDivisionError"):
        dpsynth.audit_method(lambda frame: 1 / 0, epsilon=1, runs=4, scheduler=client)
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent"):
        dpsynth.audit_method(lambda frame: lock, epsilon=1, runs=4, scheduler=client)


def test_workers_that_die_in_the_middle_of_an_audit(doomed):
    def progress(stage, done, total):
        if done == 1:
            end_the_worker(doomed)

    options = {"scheduler": doomed.scheduler_address, "progress": progress}
    with pytest.raises(InputError, match=r"has had no workers for 0\.5 seconds"):
        dpsynth.audit_method(lambda frame: frame, epsilon=1, runs=40, **options)


def test_a_task_may_outlast_the_patience_for_workers(doomed):
    with cluster.connected(doomed.scheduler_address) as client:
        assert list(in_order(client, time.sleep, [0.8])) == [None]


def test_files_that_a_cluster_cannot_read(client, path, tmp_path):
    refused(tmp_path / "absent.parquet", "Cannot read .*absent", scheduler=client)
    refused(VISITS.write(tmp_path / "t.csv"), "A cluster reads Parquet", scheduler=client)
    pd.DataFrame({"note": ["x" * 100_001]}).to_parquet(tmp_path / "long.parquet")
    refused(tmp_path / "long.parquet", "'note' has a cell of more than", scheduler=client)
    with path.open("r+b") as file:  # the footer, which is all that the client reads, stays whole
        file.write(b"\xff" * 2000)
    refused(path, "is damaged", scheduler=client)


@pytest.mark.parametrize(
    ("change", "message"),
    [(os.unlink, "A worker cannot read"), (VISITS.frame()[:9].to_parquet, "has changed")],
    ids=["absent", "different"],
)
def test_a_worker_that_sees_another_file(client, path, monkeypatch, change, message):
    spans = parquet.spans(TableFile(path))
    change(path)
    path.with_suffix(".pq").touch()  # what this machine sees
    monkeypatch.setattr(parquet, "spans", lambda file: spans)
    refused(path.with_suffix(".pq"), message, scheduler=client)
