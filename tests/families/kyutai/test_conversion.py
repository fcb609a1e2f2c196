"""The layout against the published counts. No full-size file is written."""

import json
import math
from pathlib import Path

import pytest

from qtts.families.kyutai.config import MIMI, Config
from qtts.families.kyutai.layout import mimi_entries, model_entries
from qtts.files.fields import Fields
from qtts.tools.generated.kyutai import published_config
from support.kyutai import LARGE, SMALL

SHARED = Path(__file__).parents[4] / "shared"


@pytest.mark.parametrize(("name", "tensors", "values"), [(LARGE, 418, 1_836_550_272), (SMALL, 312, 780_002_304)])
def test_the_layout_has_the_published_counts(name, tensors, values):
    config = Config.read(Fields(published_config(name), Path(name)), Fields(MIMI, Path(name)))
    shapes = {entry.source: entry.shape for entry in model_entries(config)}
    assert (len(shapes), sum(map(math.prod, shapes.values()))) == (tensors, values)
    assert len({entry.source for entry in mimi_entries(config)}) == 318


@pytest.mark.parametrize(("name", "folder"), [(LARGE, "tts-1.6b-en_fr"), (SMALL, "tts-0.75b-en-public")])
def test_the_generated_config_is_the_published_one(name, folder):
    path = next(SHARED.glob(f"**/{folder}/config.json"), None)
    if path is None:
        pytest.skip("the published configs are not here")
    assert published_config(name) == json.loads(path.read_bytes())
