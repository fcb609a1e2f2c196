import math
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import save_file

import qtts
from qtts.families.pocket.config import Config
from qtts.families.pocket.convert import read_yaml
from qtts.families.pocket.files import ModelFile
from qtts.families.pocket.layout import entries
from qtts.families.pocket.variants import LICENCES, OPEN, PRESET_REVISION, VARIANTS, variant_config
from qtts.files.fields import Fields
from qtts.models import catalogue
from qtts.models.convert import convert
from qtts.tools.generated.pocket import NAMES, write_stand_in
from qtts.weights.checkpoint import Checkpoint
from qtts.weights.gguf_file import GGUFFile
from support.outside import oracle_python
from support.pocket import merged

# Tensors and values of the official modules, by a part of the config's name.
COUNTS = {
    "24l": (358, 336_068_290),
    "18m": (303, 27_923_058),
    "7m": (304, 16_611_666),
    "2m": (224, 11_671_934),
    "2026-01": (213, 117_856_962),
    "drifting": (202, 108_712_386),
    "": (214, 109_502_146),
}


def published_counts(name):
    return next(counts for part, counts in COUNTS.items() if part in name)


def counts(fields):
    shapes = {entry.source: entry.shape for entry in entries(Config.read(fields))}
    return len(shapes), sum(map(math.prod, shapes.values()))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_has_the_published_counts(variant):
    assert counts(Fields(variant_config(variant), Path(variant))) == published_counts(variant)


def test_the_catalogue_lists_each_variant_at_its_revision():
    listed = {name: entry for name, entry in catalogue.entries().items() if entry.family == "pocket"}
    assert {name: entry.entry for name, entry in listed.items()} == {n: f"pocket:{v}" for n, v in NAMES.items()}
    assert set(NAMES.values()) == set(VARIANTS) and set(listed["pocket"].presets.split()) == set(LICENCES)
    for name, entry in listed.items():
        address = f"hf://{entry.repository}/languages/{NAMES[name]}/model.safetensors@{entry.revision}"
        assert variant_config(NAMES[name])["weights_path"] == address


@pytest.mark.slow
def test_every_official_config_is_understood_and_the_variants_say_the_same(caplog):
    code = "import importlib.util as u; print(u.find_spec('pocket_tts').origin)"
    package = Path(subprocess.check_output([oracle_python(), "-c", code], text=True).strip()).parent
    configs = {path.stem: read_yaml(path) for path in (package / "config").glob("*.yaml")}
    assert len(configs) == 27 and not caplog.records
    assert PRESET_REVISION in (package / "utils" / "utils.py").read_text()
    for name, fields in configs.items():
        assert counts(fields) == published_counts(name), name
        assert fields.text("weights_path_without_voice_cloning").startswith(f"hf://{OPEN}/languages/{name}/"), name

    def said(fields):
        table = fields.section("flow_lm").section("lookup_table")
        paths = fields.text("weights_path"), fields.text("weights_path_without_voice_cloning")
        return *paths, table.text("tokenizer_path"), table.text("tokenizer"), Config.read(fields)

    for name in VARIANTS:
        assert said(Fields(variant_config(name), Path(name))) == said(configs[name]), name


@pytest.mark.parametrize("name", ["pocket-2m", pytest.param("pocket", marks=pytest.mark.slow)])
def test_a_generated_checkpoint_has_the_published_counts(name, tmp_path):
    write_stand_in(name, tmp_path)
    shapes = Checkpoint(tmp_path / "model.safetensors").shapes
    assert (len(shapes), sum(map(math.prod, shapes.values()))) == published_counts(NAMES[name])


def test_rows_that_do_not_divide_into_blocks_stay_float(pocket_model):
    folder = pocket_model("english_2m_2026-10", "q4_0")
    tensors = GGUFFile(next(folder.glob("*.gguf"))).tensors
    kinds = {name: tensors[f"lm.blk.0.{name}.weight"].type.name for name in ("attn_qkv", "ffn_up", "ffn_down")}
    assert kinds == {"attn_qkv": "F32", "ffn_up": "F32", "ffn_down": "Q4_0"}  # rows of 112, 112 and 96
    with qtts.load(folder) as model:
        assert model.speak("Hi.", max_frames=2, raw=True).samples.std() > 0


@pytest.fixture
def folder(pocket_checkpoint, tmp_path):
    return shutil.copytree(pocket_checkpoint().parent, tmp_path / "checkpoint")


def converted(folder, **changes):
    config = folder / "config.yaml"
    settings = merged(yaml.safe_load(config.read_text()), {"weights_path": "model.safetensors", **changes})
    config.write_text(yaml.safe_dump(settings))
    return ModelFile(convert(config, folder.parent / "out", "f32"))


def weights_in(folder):
    checkpoint = Checkpoint(folder / "model.safetensors")
    return {name: checkpoint.floats(name) for name in checkpoint.shapes}


def assert_same_weights(file, model):
    expected = GGUFFile(next(model.glob("*.gguf")))
    assert file.gguf.tensors.keys() == expected.tensors.keys()
    for name in expected.tensors:
        np.testing.assert_allclose(file.gguf.floats(name), expected.floats(name), rtol=1e-6, err_msg=name)


def as_in_training(weights):
    backbone, mimi = {"num_ema_updates": np.ones(1)}, {"model.quantizer.vq.embed": np.ones(1)}
    for name, values in weights.items():
        part, _, name = name.replace("in_proj.weight", "in_proj_weight").partition(".")
        if part == "flow_lm":
            backbone[name.replace("bos_before_voice", "fuser.padding_value")] = values
            continue
        name = name.replace(".conv.", ".conv.conv.", 1).replace(".convtr.", ".convtr.convtr.", 1)
        if name.startswith("decoder.") and name.endswith(".weight"):
            mimi |= {f"{name}_v": 3 * values, f"{name}_g": np.sqrt((values**2).sum((1, 2), keepdims=True))}
        else:
            mimi[f"model.{name}"] = values
    return backbone, mimi


def test_split_weights_from_training_give_the_same_model(folder, pocket_model):
    for tensors, name in zip(as_in_training(weights_in(folder)), ("lm.st", "mimi.st"), strict=True):
        save_file(tensors, folder / name)
    file = converted(folder, weights_path=None, flow_lm={"weights_path": "lm.st"}, mimi={"weights_path": "mimi.st"})
    assert_same_weights(file, pocket_model())


def test_a_mimi_of_its_own_replaces_the_bundles(folder, pocket_model):
    weights = weights_in(folder)
    save_file({name: each * (not name.startswith("mimi.")) for name, each in weights.items()}, folder / "lm.st")
    assert_same_weights(
        converted(folder, weights_path="lm.st", mimi={"weights_path": "model.safetensors"}), pocket_model()
    )


def test_an_encoder_of_zeros_does_not_clone(folder, caplog):
    weights = {name: each * ("mimi.encoder" not in name) for name, each in weights_in(folder).items()}
    save_file(weights, folder / "zeros.st")
    assert not converted(folder, weights_path="zeros.st").clones and "cannot clone" in caplog.text


def test_another_models_preset_and_an_unknown_setting_are_named(folder, pocket_checkpoint, caplog):
    other = pocket_checkpoint("english_2m_2026-10").parent
    shutil.copy(other / "embeddings" / "alba.safetensors", folder / "embeddings" / "odd.safetensors")
    assert list(converted(folder, default_temprature=1).licences) == ["alba", "jean"]
    assert "voice odd" in caplog.text and "default_temprature" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights_path": None}, "weights_path is missing"),
        ({"weights_path": "~nobody-at-all/gone.st"}, "gone.st, which does not exist"),
        ({"weights_path": "https://example.invalid/a.st"}, "Download that"),
        ({"weights_path": None, "flow_lm": {"weights_path": "model.safetensors"}}, "mimi.weights_path is missing"),
        ({"flow_lm": {"transformer": {"num_layers": 3}}}, "does not match its config"),
        ({"flow_lm": {"lookup_table": {"n_bins": 601}}}, "has 600 tokens"),
        ({"flow_lm": {"flow": {"type": "other"}}}, "flow_lm.flow.type"),
        ({"flow_lm": {"transformer": {"context": 250}}}, "flow_lm.transformer.context is '250', but must be left out"),
        ({"mimi": {"seanet": {"final_activation": "Tanh"}}}, "mimi.seanet.final_activation"),
    ],
)
def test_a_wrong_config_is_explained(folder, changes, message):
    with pytest.raises(qtts.ModelError, match=message):
        converted(folder, **changes)
    assert not (folder.parent / "out").exists()


@pytest.mark.parametrize("text", ["", "- a", "a: [", "a: &a [*a]", "a: {2026-01-01: 1}", "a: !!python/name:os.getcwd"])
def test_bad_yaml_is_explained(tmp_path, text):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(qtts.ModelError, match=r"bad\.yaml"):
        convert(tmp_path / "bad.yaml", tmp_path / "out")


def test_a_model_does_not_hold_the_paths_of_its_config(pocket_checkpoint, pocket_model):
    (file,) = pocket_model().glob("*.gguf")
    folder = str(pocket_checkpoint().parent)
    assert folder in pocket_checkpoint().read_text() and folder.encode() not in file.read_bytes()
