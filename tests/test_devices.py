"""Every fit and an audit on a pretend GPU, and on a real one if there is one."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import dpsynth
from accounting import SubsampledGaussian
from audits.attacks import neighbours
from dpsynth.auditing import auditor
from dpsynth.errors import InputError
from dpsynth.private.gradients import NoisyGradients
from dpsynth.private.probe import probe
from dpsynth.sampling.devices import running_on
from tests.guarantee.methods import HISTORY_FIT, METHODS, NETWORK_FITS, OwnRowModel, shorten
from tests.pretend_gpu import PretendGpu, is_on_gpu, precisions
from tests.releasing.attempts import fix_noise

FULL = ("ieee",) * 3
FITS = NETWORK_FITS | {name: way for name, way in METHODS.items() if way.get("warm_start") == 0}
FITS["histories"] = HISTORY_FIT
NO_GPU = not torch.cuda.is_available()


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    age = random.normal(50, 10, rows).round()
    smoker = np.where(age + random.normal(0, 10, rows) > 55, "yes", "no")
    return pd.DataFrame({"age": age, "smoker": smoker, "ward": random.choice(list("abc"), rows)})


def fit(name, device="auto", **options):
    # Two rows each, so that clipping has people's rows to gather.
    frame, unit = table(1200).assign(who=np.arange(1200) // 2), {"max_rows_per_person": 2}
    if name == "histories":
        frame, unit = frame.assign(day=np.arange(1200) % 2), unit | {"time": "day"}
    synthesizer = dpsynth.Synthesizer(epsilon=10, device=device, **FITS[name], **options)
    return synthesizer.fit(frame, person="who", target="smoker", **unit)


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    shorten(monkeypatch)


@pytest.fixture
def gpu(monkeypatch):
    with PretendGpu(monkeypatch) as pretend:
        yield pretend


@pytest.fixture(params=["pretend", "real"])
def any_gpu(request, monkeypatch):
    if request.param == "pretend":
        request.getfixturevalue("gpu")
    elif NO_GPU:
        pytest.skip("There is no GPU.")


def test_the_pretend_gpu_refuses_what_a_real_one_does(gpu):
    here, there = torch.ones(2), torch.ones(2, device="cuda")
    for mistake in (
        lambda: here + there,
        lambda: torch.cat([there[:1], here]),
        lambda: nn.Linear(2, 2)(there),
        lambda: here[there.long()],
        lambda: (there * 2).detach().numpy(),
        lambda: np.asarray(there),
        lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
    ):
        with pytest.raises(RuntimeError):
            mistake()
    assert len(gpu.refusals) == 7
    assert (there[here.long()] * here[0]).cpu().numpy().tolist() == [1, 1]


@pytest.mark.parametrize("name", FITS)
def test_every_network_trains_there_and_comes_back(name, gpu, tmp_path):
    before = torch.get_rng_state(), gpu.random.get_state(), precisions()
    synthesizer = fit(name)
    assert not gpu.refusals
    assert set(gpu.products) == {FULL}
    assert torch.equal(before[0], torch.get_rng_state())
    assert torch.equal(before[1], gpu.random.get_state())
    assert before[2] == precisions()
    sampler = synthesizer.model.sampler
    if isinstance(network := (sampler.network if sampler.time else sampler), nn.Module):
        assert not any(map(is_on_gpu, [*network.parameters(), *network.buffers()]))
    gpu.products.clear()
    synthesizer.save(tmp_path / "model.dpsynth")
    assert len(synthesizer.sample(20))
    assert not gpu.products


@pytest.mark.skipif(NO_GPU, reason="There is no GPU.")
@pytest.mark.parametrize("name", FITS)
def test_every_network_trains_on_a_real_gpu(name, monkeypatch, tmp_path):
    clipped, failures = NoisyGradients._clipped, []

    def watched(*arguments):
        try:
            return clipped(*arguments)
        except Exception as error:
            failures.append(error)
            raise

    monkeypatch.setattr(NoisyGradients, "_clipped", watched)
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    synthesizer = fit(name, device="cuda")
    assert torch.cuda.max_memory_allocated() > held
    assert not failures
    synthesizer.save(tmp_path / "model.dpsynth")
    again = dpsynth.load(tmp_path / "model.dpsynth")
    assert again.sample(20, seed=1).equals(synthesizer.sample(20, seed=1))


@contextmanager
def _set(setter, value, usual):
    setter(value)
    try:
        yield
    finally:
        setter(usual)


CALLERS_SETTINGS = {
    "autocast": lambda: torch.autocast("cpu"),
    "float64": lambda: _set(torch.set_default_dtype, torch.float64, torch.float32),
    "another device": lambda: torch.device("meta"),
    "bfloat16 products": lambda: torch.backends.mkldnn.flags(True, None, None, "bf16"),
}


@pytest.mark.parametrize("setting", CALLERS_SETTINGS)
@pytest.mark.parametrize("name", ["ctgan dpsgd", "pategan from scratch", "histories"])
def test_the_caller_s_torch_settings_change_nothing(name, setting, monkeypatch, tmp_path):
    def state():
        product = torch.ones(2, 2) @ torch.ones(2, 2)
        return product.dtype, product.device, torch.backends.mkldnn.matmul.fp32_precision

    def rows(ledger):
        fix_noise(monkeypatch)
        monkeypatch.setenv("DPSYNTH_LEDGER", str(tmp_path / ledger))
        fit(name, "cpu").save(tmp_path / "model")
        return dpsynth.load(tmp_path / "model").sample(200, seed=1)

    with CALLERS_SETTINGS[setting]():
        before, found = state(), rows("first")
        assert state() == before
    assert found.equals(rows("second"))


class _Wide(nn.Module):
    def __init__(self, last=nn.Identity):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 128), nn.Tanh(), nn.Linear(128, 128), last())

    def forward(self, rows, draws):
        return self.layers(rows).square().sum(dim=1)


def test_the_host_is_given_the_same_whole_numbers_to_add_noise_to(any_gpu):
    class Noiseless:
        def release(self, mechanism, ticks):
            asked.append(ticks)
            return ticks

    asked, loss = [], _Wide()
    codes, schedule = np.arange(12).reshape(6, 2) // 2 % [2, 3], SubsampledGaussian(1.0, 1.0, 1)
    for device in ("cpu", "cuda"):
        with running_on(device):
            loss.to(device)
            door = NoisyGradients(
                codes, [2, 3], np.array([1, 2, 3]), 3, loss, schedule, Noiseless()
            )
            assert door.step(loss.state_dict(), 0.1).device.type == device
    here, there = asked
    assert there.dtype == np.int64
    assert np.linalg.norm(here - there) < 1e-4 * np.linalg.norm(here)


def test_the_probe_sees_draws_from_the_devices_generator(any_gpu):
    with running_on("cuda"), pytest.raises(InputError, match="draws random numbers"):
        probe(_Wide(nn.Dropout), [2, 3])


def test_a_users_network_that_cannot_run_there_costs_nothing(gpu, ledger_path):
    class Stranded(OwnRowModel):
        def logits(self, noise):
            return super().logits(noise + torch.from_numpy(np.ones(4, np.float32)))

    with pytest.raises(InputError, match="no budget was spent"):
        dpsynth.synthesize(table(100), epsilon=1, method=Stranded, device="cuda")
    assert not ledger_path.exists()


def test_the_cpu_can_be_chosen_beside_a_gpu(gpu):
    with torch.device("cuda"):  # even if the caller's own tensors go there
        fit("tvae dpsgd", device="cpu")
    assert not gpu.products


def test_the_search_finds_the_same_rows_and_the_first_of_equals(any_gpu):
    queries, references = np.random.default_rng(0).integers(3, size=(2, 150, 4)).astype(np.float32)
    found = auditor.smallest_on_gpu(queries, references, 3, block_rows=64)
    np.testing.assert_array_equal(found, neighbours.smallest(queries, references, 3))


def test_an_audit_searches_there_only_if_asked(gpu, monkeypatch):
    tables = {"real": table(200), "holdout": table(200, 1), "synthetic": table(200)}
    usual = dpsynth.audit(**tables)
    assert not gpu.products
    monkeypatch.delattr(neighbours, "smallest")
    report = dpsynth.audit(**tables, device="cuda")
    assert set(gpu.products) == {FULL}
    assert (report.verdict, report.signs) == (usual.verdict, usual.signs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda"}, "marginal trains no network"),
        ({"device": "cuda", "method": "ctgan"}, "needs a GPU"),
        ({"device": "cuda", "method": OwnRowModel}, "needs a GPU"),
        ({"device": "gpu"}, "no device 'gpu'"),
    ],
)
def test_a_device_that_cannot_serve_costs_nothing(
    options, message, monkeypatch, ledger_path, tmp_path
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=message):
        dpsynth.synthesize(table(100), epsilon=1, **options)
    with pytest.raises(InputError, match=message):
        dpsynth.release(table(100), epsilon=1, out=tmp_path / "release", **options)
    assert not ledger_path.exists()


def test_the_default_method_and_its_audit_never_import_torch(tmp_path):
    table(400).to_csv(tmp_path / "real.csv", index=False)
    script = (
        "import sys, dpsynth\n"
        "rows = dpsynth.synthesize('real.csv', epsilon=5, settings={'steps': 3})\n"
        "dpsynth.audit(real=rows[:150], holdout=rows[150:], synthetic=rows)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)
