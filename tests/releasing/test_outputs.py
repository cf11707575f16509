"""A release writes over none of its inputs, and loses nothing that it has paid for."""

import json
from pathlib import Path

import pytest

from dpsynth import InputError, Ledger, keygen
from tests.releasing.attempts import LOOSE, SCHEMA, stays


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "table/0.parquet", "model": "table/0.parquet"}, "overwrite the private table"),
        ({"model": "table/model"}, "join the files of the private table"),
        ({"audit": "table/audit.html"}, "join the files of the private table"),
        ({"out": "table/release"}, "join the files of the private table"),
        ({"audit": "schema.json"}, "overwrite the schema"),
        ({"model": "default-ledger.sqlite"}, "overwrite the ledger"),
        ({"model": "books", "ledger": "sqlite:///books"}, "overwrite the ledger"),
        ({"model": "policy.toml"}, "overwrite the policy"),
        ({"model": "own.key"}, "overwrite the key"),
        ({"model": "own.key.pub"}, "overwrite the public key"),
        ({"model": "both.json", "audit": "both.json"}, "overwrite the model"),
    ],
    ids=str,
)
def test_an_output_that_is_an_input_is_refused_for_free(attempt, options, message):
    Path("table").mkdir()
    stays(1500).to_parquet("table/0.parquet")
    Path("schema.json").write_text(json.dumps(SCHEMA))
    Path("policy.toml").write_text(LOOSE)
    usual = {"data": "table", "schema": "schema.json", "key": keygen("own.key").path}
    before = contents()
    with pytest.raises(InputError, match=message):
        attempt(policy=LOOSE, **usual | options)
    assert contents() == before
    assert not Ledger().accounts()
