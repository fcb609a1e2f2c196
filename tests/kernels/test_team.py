"""Who does the work. The leader alone gives the same results, so only a member's scratch memory can tell."""

import contextlib

import numpy as np
import pytest

from qtts.families.compiled import start_team
from qtts.kernels.program import Program
from qtts.kernels.rowwise import combine

MOST_RUNS = 1000  # only a failure takes them all: on a busy machine a helper may miss many


@pytest.fixture
def trio():
    with contextlib.closing(start_team(3)) as team:
        yield team


@pytest.fixture(scope="module")
def program():
    """Every task copies ones through the scratch memory, which starts as zeros."""
    program, source = Program(1), np.ones((256, 1024), np.float32)
    target = np.empty_like(source)
    for _ in range(8):
        combine(program, source, out=target)
    return program


def workers(team):
    return {member for member, scratch in enumerate(team._scratch) if scratch[0]}


def run_until_seen(team, program, members):
    for _ in range(MOST_RUNS):
        team.run(program, 1)
        if members <= workers(team):
            break
    return workers(team)


def test_every_member_runs_tasks(trio, program):
    assert run_until_seen(trio, program, {0, 1, 2}) == {0, 1, 2}


@pytest.mark.parametrize(("lent", "left"), [(1, {0, 1}), (2, {0}), (3, {0})])
def test_a_lent_helper_runs_none_until_it_is_back(trio, program, lent, left):
    with trio.lend(lent):
        for _ in range(30):
            for call in trio._calls:  # as if they had been called just before the loan
                call.set()
            assert run_until_seen(trio, program, left) == left
    for call in trio._calls:  # from here on, only the team may wake them
        call.clear()
    assert run_until_seen(trio, program, {0, 1, 2}) == {0, 1, 2}
