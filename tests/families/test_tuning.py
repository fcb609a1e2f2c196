"""How the kernels' settings are chosen and kept, on a scripted machine and its clock."""

import contextlib
from types import SimpleNamespace

import pytest

from qtts.families import tuning
from qtts.kernels.config import Tuning
from qtts.machine import THREADS_FILE

BEST = Tuning(2, 4096, 2)


class Laptop:
    """Ten cores, of which more than six hold a step back. It stands for both the team and the clock."""

    size = 10

    def __init__(self):
        self.now = self.cpu = self.steps = 0
        self.cpu_share, self.step_seconds, self.gain = 1, 0.001, 0.8

    def tune(self, chosen):
        self.tuning = chosen

    @contextlib.contextmanager
    def lend(self, cores):
        self.threads = self.size - cores
        yield

    def run(self, program, width):
        seconds = self.step_seconds * (1 + abs(self.threads - 6) / 5)
        seconds *= self.gain if (self.tuning.runs, self.tuning.ahead) == (BEST.runs, BEST.ahead) else 1
        seconds *= self.gain if width > 1 and self.tuning.rows_at_once == BEST.rows_at_once else 1
        self.now, self.cpu = self.now + seconds, self.cpu + seconds * self.threads * self.cpu_share
        self.steps += 1

    awake, close = staticmethod(contextlib.nullcontext), staticmethod(lambda: None)


@pytest.fixture
def laptop(monkeypatch):
    made = Laptop()
    clock = SimpleNamespace(perf_counter=lambda: made.now, time=lambda: made.now, process_time=lambda: made.cpu)
    monkeypatch.setattr(tuning, "time", clock)
    monkeypatch.setattr(tuning, "Team", lambda cores: made)
    monkeypatch.setattr(tuning, "layers", lambda *_: [None])
    monkeypatch.setattr(tuning, "usable_cores", lambda: made.size)
    return made


def test_the_quickest_settings_are_found_once_and_kept(laptop, tmp_path):
    assert tuning.chosen(tmp_path) == tuning.Choice(BEST, 6, 10)
    assert (tmp_path / THREADS_FILE).read_text() == "6 10"
    assert laptop.now < 3
    laptop.steps, laptop.now = 0, 1e9
    assert tuning.chosen(tmp_path).tuning == BEST and not laptop.steps
    laptop.gain = 0.99  # too little to leave the defaults for
    assert tuning.chosen(tmp_path, again=True).tuning == tuning.chosen(tmp_path).tuning == Tuning()


@pytest.mark.parametrize("trouble", [{"cpu_share": 0.7}, {"step_seconds": 0.2}], ids=["busy", "stalled"])
def test_a_bad_moment_leaves_the_defaults_for_an_hour(laptop, tmp_path, trouble):
    vars(laptop).update(trouble)
    first = tuning.chosen(tmp_path)
    assert (first.tuning, first.threads) == (Tuning(), 10) and laptop.now < 3
    laptop.cpu_share, laptop.step_seconds = 1, 0.001
    assert tuning.chosen(tmp_path) == first
    laptop.now += 3601
    assert tuning.chosen(tmp_path) == tuning.Choice(BEST, 6, 10)


@pytest.mark.parametrize("old, new", [('"runs": 2', '"runs": 900'), ('"cores": 10', '"cores": 2'), ("{", "[")])
def test_a_choice_that_is_damaged_or_was_made_on_fewer_cores_is_made_again(laptop, tmp_path, old, new):
    expected = tuning.chosen(tmp_path)
    (path,) = tmp_path.glob("*.json")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert tuning.chosen(tmp_path) == expected
