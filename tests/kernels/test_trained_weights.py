import pytest

from qtts.families.compiled import start_team
from support.outside import oracle_python
from support.trained import Trained

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained():
    oracle, team = oracle_python(), start_team(2)
    yield Trained(oracle, team)
    team.close()


def test_float32_matches_transformers(trained):
    divergence, agreement = trained.compare("f32", ["f32"])["f32"]
    assert len(trained.tokens) > 450
    assert abs(divergence) < 1e-8
    assert agreement == 1


def test_q8_0_stays_close_with_every_cache(trained):
    for kv, (divergence, _) in trained.compare("q8_0", ["f32", "f16", "q8"]).items():
        assert divergence < 0.01, kv


def test_calibrated_q5_0_stays_close(trained, tmp_path):
    divergence, _ = trained.compare("q5_0", ["f16"], trained.gather(tmp_path))["f16"]
    assert divergence < 0.03
