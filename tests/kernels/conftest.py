import pytest

from qtts.families.compiled import start_team
from support.twins import Guards


@pytest.fixture(scope="module")
def team():
    team = start_team(2)
    yield team
    team.close()


@pytest.fixture
def guards():
    guards = Guards()
    yield guards
    assert guards.intact(), "a kernel wrote outside its array"
