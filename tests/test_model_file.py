import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import dpsynth
from dpsynth import InputError, Ledger, Synthesizer
from dpsynth.sampling.model_file import FORMAT_VERSION
from tests.guarantee.methods import METHODS
from tests.guarantee.tables import OUTLIER, SCHEMA, Table, patients

TABLE = Table.of(patients(1500)).plus(OUTLIER, at=0)
KINDS = {name: METHODS[name] for name in ("marginal", "pategan from scratch")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dpsynth"


@pytest.fixture
def saved(path):
    Synthesizer(epsilon=8, **METHODS["marginal"]).fit(TABLE.frame()).save(path)
    return path


def parts(path):
    with safetensors.safe_open(path, "numpy") as file:
        document = json.loads(file.metadata()["dpsynth"], parse_constant=pytest.fail)
    return document, safetensors.numpy.load_file(path)


def rewrite(path, document, tensors):
    path.write_bytes(safetensors.numpy.save(tensors, {"dpsynth": json.dumps(document)}))


def assert_refused(path, words="damaged"):
    with pytest.raises(InputError, match=words):
        dpsynth.load(path)


@pytest.mark.parametrize("method", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("schema", [SCHEMA, None], ids=["schema", "no schema"])
def test_a_loaded_model_is_the_one_that_was_saved(method, schema, path, tmp_path):
    fitted = Synthesizer(epsilon=8, **method).fit(TABLE.frame(), schema=schema)
    fitted.save(path)
    loaded = dpsynth.load(str(path))
    assert loaded.receipt == fitted.receipt
    for where in (None, {"city": "York"}):
        ours, theirs = (model.sample(300, where=where, seed=3) for model in (fitted, loaded))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_a_model_without_privacy_is_strict_json_too(path):
    Ledger().set_budget("control", np.inf)
    synthesizer = Synthesizer(epsilon=np.inf, **METHODS["marginal"])
    synthesizer.fit(TABLE.frame(), dataset="control").save(path)
    assert parts(path)[0]["receipt"]["epsilon"] == "inf"
    assert dpsynth.load(path).receipt.epsilon == np.inf


def test_a_model_with_nothing_to_relate(path):
    frame = TABLE.frame()[["email"]]
    Synthesizer(epsilon=1, **METHODS["pategan"]).fit(frame).save(path)
    assert dpsynth.load(path).sample(4).shape == (4, 1)


def test_the_file_holds_common_labels_and_no_one_persons_value(saved):
    document, _ = parts(saved)
    assert document["format_version"] == FORMAT_VERSION
    contents = saved.read_bytes()
    assert b"York" in contents
    for secret in (b"Zanzibar", b"example.org", b"987654321987", b"1066-10"):
        assert secret not in contents


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_refused_and_not_run(path, tmp_path):
    path.write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    assert_refused(path, "not a dpsynth model")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "contents",
    [
        b"",
        b"age,city\n1,York\n",
        safetensors.numpy.save({"weight": np.ones(3)}),
        safetensors.numpy.save({}, {"dpsynth": "[]"}),
    ],
    ids=["empty", "text", "another program's", "no document"],
)
def test_a_foreign_file(path, contents):
    path.write_bytes(contents)
    assert_refused(path, "not a dpsynth model")


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite(path, {"format_version": FORMAT_VERSION + 1}, {})
    assert_refused(path, "Upgrade dpsynth")


def test_a_file_cut_short(saved):
    contents = saved.read_bytes()
    for length in (7, 100, len(contents) // 2, len(contents) - 1):
        saved.write_bytes(contents[:length])
        assert_refused(saved)


def test_damage_that_leaves_the_file_readable(saved):
    contents = saved.read_bytes()
    last_digit_of_a_weight = contents[:-4] + bytes([contents[-4] ^ 1]) + contents[-3:]
    for damaged in (last_digit_of_a_weight, contents.replace(b"York", b"Yolk")):
        saved.write_bytes(damaged)
        assert_refused(saved)


def test_a_missing_part(saved):
    document, tensors = parts(saved)
    rewrite(saved, document, tensors)
    assert dpsynth.load(saved).receipt.epsilon == 8
    for name in document:
        rewrite(saved, {key: document[key] for key in document if key != name}, tensors)
        assert_refused(saved)
    rewrite(saved, document, dict(list(tensors.items())[1:]))
    assert_refused(saved)


def test_a_model_without_rules_opens_without_pydantic(saved):
    program = "import sys, dpsynth; sys.modules['pydantic'] = None; dpsynth.load(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", program, saved]).returncode == 0
