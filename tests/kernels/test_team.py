"""Who does the work. The leader alone gives the same results, so only a member's scratch memory can tell."""

import contextlib

import numpy as np
import pytest

from qtts.families.compiled import start_team
from qtts.kernels.program import Program
from qtts.kernels.rowwise import combine

MOST_RUNS = 1000  # only a failure takes them all

pytestmark = pytest.mark.parametrize("helper", [1, 2])


@pytest.fixture
def trio(helper, monkeypatch):
    """A team of three in which the other helper oversleeps.

    Two that compete for a core can fall into a rhythm where one gets it only after the last task has gone.
    """
    with contextlib.closing(start_team(3)) as team:
        work = team._work

        def work_unless_asleep(board, member, *arguments):
            if member in (0, helper):
                work(board, member, *arguments)

        monkeypatch.setattr(team, "_work", work_unless_asleep)
        yield team


@pytest.fixture(scope="module")
def program():
    """Every task copies ones through the scratch memory, which starts as zeros. The step is about a time slice long."""
    program, source = Program(1), np.ones((8192, 1024), np.float32)
    combine(program, source, out=np.empty_like(source))
    return program


def workers(team):
    return {member for member, scratch in enumerate(team._scratch) if scratch[0]}


def run_until_seen(team, program, members):
    for _ in range(MOST_RUNS):
        team.run(program, 1)
        if members <= workers(team):
            break
    return workers(team)


def test_every_member_runs_tasks(trio, program, helper):
    assert run_until_seen(trio, program, {0, helper}) == {0, helper}


@pytest.mark.parametrize(("lent", "left"), [(1, {0, 1}), (2, {0}), (3, {0})])
def test_a_lent_helper_runs_none_until_it_is_back(trio, program, helper, lent, left):
    working = left & {0, helper}
    with trio.lend(lent):
        for _ in range(30):
            for call in trio._calls:  # as if they had been called just before the loan
                call.set()
            assert run_until_seen(trio, program, working) == working
    for call in trio._calls:  # from here on, only the team may wake them
        call.clear()
    assert run_until_seen(trio, program, {0, helper}) == {0, helper}
