"""The paper's teachers: disjoint shards, drawn once, each by the person's own coin."""

import numpy as np
import pytest
from scipy.special import expit

from accounting import LaplaceVotes
from dpsynth.private import noise
from dpsynth.private import teachers as module
from dpsynth.private.mechanisms import NoisyMax, OverspendError
from tests.guarantee.tables import bins, door

SCHEDULE = LaplaceVotes(0.01, 1000)
NAMES = [f"name {number}" for number in range(200)]
NO_ONE = np.zeros((1, 1), int)


def start_pate(shards, rows_each=1):
    """Each person's rows hold a label of their own."""
    table = door({"x": NAMES * rows_each}, person="x", max_rows=rows_each)
    return table.start_pate([bins("x", ["no one", *NAMES])], shards, SCHEDULE)


def who_knows_whom(teachers):
    """A teacher has a weight for a person's label only if it has trained on that person."""
    teachers.vote(NO_ONE, NO_ONE)
    return teachers._weights[:, 1:] != 0


@pytest.mark.parametrize("rows_each", [1, 3])
def test_each_person_reaches_exactly_one_teacher(rows_each):
    known = who_knows_whom(start_pate(4, rows_each))
    assert (known.sum(axis=0) == 1).all()
    assert known.any(axis=1).all()


def test_shards_are_not_redrawn_between_rounds():
    teachers = start_pate(4)
    first, *later = (who_knows_whom(teachers) for _ in range(4))
    assert all((known == first).all() for known in later)


def test_shards_are_neither_contiguous_nor_of_fixed_size():
    splits = [who_knows_whom(start_pate(4)).argmax(axis=0) for _ in range(6)]
    assert np.count_nonzero(np.diff(splits[0])) > 100  # 149 ± 6 by coins, and 3 if contiguous
    assert len({tuple(np.sort(np.bincount(split))) for split in splits}) > 1


def test_no_vote_is_cast_beyond_those_paid_for(draws):
    teachers = start_pate(4)
    teachers.vote(NO_ONE, np.zeros((SCHEDULE.count, 1), int))
    draws.clear()
    with pytest.raises(OverspendError):
        teachers.vote(NO_ONE, NO_ONE)
    assert not draws


def test_batched_teachers_equal_teachers_trained_one_at_a_time(monkeypatch):
    random = np.random.default_rng(0)
    real, coins = random.integers(3, size=(40, 2)), random.random(40) * 5 / 6
    monkeypatch.setattr(noise, "coins", lambda count: coins)
    monkeypatch.setattr(NoisyMax, "perturb", lambda self, votes, random: votes)
    table = door({"x": real[:, 0], "y": real[:, 1]})
    teachers = table.start_pate([bins("x", "012"), bins("y", "012")], 6, SCHEDULE)

    def one_hot(codes):
        return np.eye(3)[codes].reshape(len(codes), 6)

    weights = np.zeros((6, 6))
    for practice, queries in random.integers(3, size=(3, 2, 16, 2)):
        for shard, own in enumerate(weights):  # the last shard is empty
            mine, fake = one_hot(real[(coins * 6).astype(int) == shard]), one_hot(practice)
            for _ in range(module._STEPS):
                gradient = expit(fake @ own) @ fake / len(fake)
                gradient -= expit(-mine @ own) @ mine / max(len(mine), 1)
                own -= module._LEARNING_RATE / 2 * gradient
        votes = teachers.vote(practice, queries)
        assert votes.tolist() == (one_hot(queries) @ weights.T > 0).sum(axis=1).tolist()
        np.testing.assert_allclose(teachers._weights, weights, atol=1e-12)
