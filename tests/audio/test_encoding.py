import numpy as np
import pytest

from qtts.audio.encoding import encode_whole

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning")


@pytest.mark.parametrize(("rate", "bits"), [(8000, 32_000), (24_000, 64_000)])
def test_the_bit_rate_reaches_the_codec(rate, bits):
    noise = np.random.default_rng(0).normal(0, 0.1, 10 * rate).astype(np.float32)
    assert 8 * len(encode_whole("mp3", noise, rate)) / 10 == pytest.approx(bits, rel=0.05)
