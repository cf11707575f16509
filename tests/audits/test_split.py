"""A holdout that overlaps the training rows is refused, and a random one never is."""

import itertools

import numpy as np
import pandas as pd
import pytest

import audits
from audits.tables import Tables, _chance_of_sharing, refuse_shared_people
from tests.audits.populations import careers, people, three

REAL, HOLDOUT, FRESH = three()
NARROW = ["age", "trade", "senior"]
NUMBERED = REAL[["senior"]].reset_index()
OVERLAPS = {
    "a sample": (REAL, REAL.sample(300, random_state=0)),
    "half fresh": (REAL, pd.concat([REAL[:150], HOLDOUT[:150]])),
    "the reverse": (REAL[:300], REAL),
    "shuffled": (REAL, REAL[::-1]),
    "rows that repeat anyway": (REAL[NARROW], REAL[NARROW][:700]),
    "only the numbers tell": (NUMBERED, NUMBERED.sample(300, random_state=0)),
    "numbered anew": (REAL.reset_index(), REAL[700:].reset_index(drop=True).reset_index()),
}


@pytest.mark.parametrize("tables", OVERLAPS.values(), ids=OVERLAPS)
def test_an_overlap_is_refused(tables):
    with pytest.raises(audits.AuditError, match=r"drawn from the other.*Split people at random"):
        audits.audit(*tables, FRESH.reset_index())


def test_copied_people_are_refused_under_new_numbers():
    real = careers(300, 0)
    copies = real[real.who < 100][::-1]
    with pytest.raises(audits.AuditError, match="drawn from the other"):
        audits.audit(real, copies.assign(who=copies.who + 1000), careers(300, 1), person="who")


POPULATIONS = {
    "every row twice": (pd.concat([REAL, REAL]), None),
    "narrow": (REAL[NARROW], None),
    "one label": (REAL[["senior"]], None),
    "histories": (careers(500, 0, longest=2), "who"),
    "long twins": (
        pd.concat([people(300, 0).assign(who=np.arange(300) // 100 + 3 * at) for at in range(4)]),
        "who",
    ),
}


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
@pytest.mark.parametrize(("frame", "person"), POPULATIONS.values(), ids=POPULATIONS)
def test_a_random_split_is_not_refused(frame, person, share):
    random = np.random.default_rng(0)
    owners = frame[person].to_numpy() if person else np.arange(len(frame))
    for _ in range(10):
        held = random.permutation(owners.max() + 1)[owners] < share * owners.max()
        refuse_shared_people(Tables.of((frame[~held], frame[held], frame), person, ()))


@pytest.mark.parametrize("rows", [45, 800])
def test_row_numbers_that_start_again_are_no_overlap(rows):
    frames = [(f[["age"]][:rows] > 18).reset_index() for f in (REAL, HOLDOUT, FRESH)]
    refuse_shared_people(Tables.of(frames, None, ()))


def test_the_bound_is_above_the_exact_chance():
    groups = np.repeat(np.arange(7), [1, 2, 2, 2, 2, 2, 3])
    splits = [np.isin(np.arange(14), chosen) for chosen in itertools.combinations(range(14), 6)]
    shared = np.array([len(set(groups[split]) & set(groups[~split])) for split in splits])
    for count, at in zip(*np.unique(shared, return_index=True), strict=True):
        assert _chance_of_sharing(groups, splits[at]) >= np.mean(shared >= count)


def test_a_row_without_an_identifier_is_a_person_of_its_own():
    frames = [
        pd.DataFrame({"who": who, "x": [1, 2, 3]}) for who in (["a", "a", None], ["b", None, None])
    ]
    tables = Tables.of([*frames, frames[0]], "who", ())
    assert tables.owners.tolist() == [0, 0, 1, 2, 3, 4]
