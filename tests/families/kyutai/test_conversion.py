"""The layout against the published counts, and the designs that are refused. No full-size file is written."""

import json
import math
from pathlib import Path

import pytest

import qtts
from qtts.families.kyutai.config import MIMI, Config
from qtts.families.kyutai.layout import mimi_entries, model_entries
from qtts.files.fields import Fields
from qtts.models.convert import convert
from qtts.tools.generated.kyutai import published_config
from support.kyutai import LARGE, SMALL, tiny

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


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"gating": "gelu"}, "gating"),
        ({"depformer_gating": "gelu"}, "depformer_gating"),
        ({"depformer_pos_emb": None}, "depformer_pos_emb is missing"),
        ({"lora": True}, "lora"),
        ({"existing_text_padding_id": 0}, "existing_text_padding_id"),
        ({"tts_config": {"multistream": True}}, "tts_config.multistream"),
        ({"tts_config": {"max_speakers": 0}}, "tts_config.max_speakers"),
        ({"fuser": {"cross": None}}, "fuser.cross is missing"),
        ({"conditioners": {"cfg": {"lut": {"tokenizer": "whitespace"}}}}, "cfg.lut.tokenizer"),
        ({"mimi": {"seanet": {"causal": None}}}, "seanet.causal is missing"),
        ({"mimi": {"seanet": {"activation_params": {"alpha": 0.5}}}}, "seanet.activation_params"),
        ({"mimi": {"transformer": {"positional_embedding": None}}}, "transformer.positional_embedding is missing"),
    ],
)
def test_another_design_is_refused_by_name_before_any_weights_are_read(changes, named, tmp_path):
    settings, mimi = tiny(**changes)
    (tmp_path / "config.json").write_text(json.dumps(settings | {"mimi_config_name": "mimi.json"}))
    (tmp_path / "mimi.json").write_text(json.dumps(mimi))
    with pytest.raises(qtts.ModelError, match=f"{named}.*, but must be"):
        convert(tmp_path, tmp_path / "model")
