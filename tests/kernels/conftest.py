import pytest

from qtts.families.compiled import start_team
from support.twins import Guards


def pytest_addoption(parser):
    parser.addoption("--covering", action="store_true", help="keep few cases, but every value of each parameter")


def covering(cases):
    """Few of one test's cases, in which each value of a parameter meets each format."""

    def pairs(case):
        values = {(name, repr(value)) for name, value in case.callspec.params.items()}
        formats = {value for value in values if value[0] in ("kind", "kv")} or {None}
        return {(each, value) for each in formats for value in values}

    left, kept = {case: pairs(case) for case in cases}, []
    while any(left.values()):
        kept.append(max(left, key=lambda case: len(left[case])))
        covered = left.pop(kept[-1])
        left = {case: uncovered - covered for case, uncovered in left.items()}
    return kept


def pytest_collection_modifyitems(config, items):
    if config.getoption("--covering", False):
        tests = {}
        for item in items:
            if hasattr(item, "callspec"):
                tests.setdefault(item.function, []).append(item)
        kept = {case for cases in tests.values() for case in covering(cases)}
        dropped = {case for cases in tests.values() for case in cases} - kept
        config.hook.pytest_deselected(items=list(dropped))
        items[:] = [item for item in items if item not in dropped]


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
