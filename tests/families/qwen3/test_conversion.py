"""Converting checkpoints that are unusual or damaged."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import qtts
from qtts.families.qwen3 import FAMILY
from qtts.families.qwen3.keys import codec_keys, talker_keys
from qtts.files.fields import Fields
from qtts.files.hub import Source
from qtts.files.sniff import read_json
from qtts.models.convert import convert
from qtts.tools.generated.qwen3_configs import codec_config, model_config
from support.pocket import merged
from support.qwen import edited

MAIN, CODEC = "model.safetensors", "speech_tokenizer/model.safetensors"


def codes_of(model, **options):
    with qtts.load(model) as tts:
        return tts.speak("Hello.", raw=True, temperature=0, max_frames=3, **options).segments[0].codes


@pytest.mark.parametrize(
    ("file", "name"),
    [(MAIN, "talker.model.layers.1.mlp.up_proj.weight"), (CODEC, "decoder.decoder.2.block.1.conv.weight")],
)
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tensors, name: tensors.pop(name), "lacks {}"),
        (lambda tensors, name: tensors.update({f"{name}_lora": tensors[name].copy()}), "unexpected {}_lora"),
        (lambda tensors, name: tensors.update({name: tensors[name][1:]}), "{} has shape"),
    ],
    ids=["missing", "extra", "misshapen"],
)
def test_a_wrong_tensor_is_named(file, name, edit, message, qwen_checkpoint, tmp_path):
    checkpoint = edited(qwen_checkpoint(), tmp_path / "checkpoint", lambda tensors: edit(tensors, name), file)
    with pytest.raises(qtts.ModelError, match=message.format(name)):
        convert(checkpoint, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_tensor_with_nan_is_named(qwen_checkpoint, tmp_path):
    checkpoint = edited(qwen_checkpoint(), tmp_path / "in", lambda each: each["talker.codec_head.weight"].fill(np.nan))
    with pytest.raises(qtts.ModelError, match=r"codec_head\.weight holds NaN"):
        convert(checkpoint, tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"num_key_value_heads": 3}, "head_count_kv"),
        ({"codec_bos_id": 5000}, "bos_id"),
        ({"num_code_groups": 8}, "16 codebooks"),
        ({"hidden_act": "relu"}, "hidden_act"),
        ({"text_vocab_size": 300}, "im_start_id"),
    ],
)
def test_a_wrong_setting_is_named(change, named, qwen_checkpoint, tmp_path):
    checkpoint = edited(
        qwen_checkpoint(), tmp_path / "in", lambda config: config["talker_config"].update(change), "config.json"
    )
    with pytest.raises(qtts.ModelError, match=named):
        convert(checkpoint, tmp_path / "model")


def keys_after(section, change):
    """The GGUF keys of a Base model and its codec, with a change in the section of this dotted name."""
    for name in reversed(section.split(".") if section else []):
        change = {name: change}
    both = Fields(merged(codec_config(True) | model_config("0.6B-Base", True, 600), change), Path("config.json"))
    return talker_keys(both, Fields({}, both.path), True) | codec_keys(both)


STACKS = {
    "talker_config": "qwen3-tts.talker.rope.freq_base",
    "talker_config.code_predictor_config": "qwen3-tts.code_pred.rope.freq_base",
    "decoder_config": "qwen3-tts-tokenizer.decoder.rope_theta",
    "encoder_config": "qwen3-tts-tokenizer.encoder.rope_theta",
}


@pytest.mark.parametrize(("section", "key"), STACKS.items())
def test_the_rotation_base_is_read_wherever_transformers_saves_it(section, key):
    new = {"rope_parameters": {"rope_type": "default", "rope_theta": 500}}
    for change in ({"rope_theta": 500}, new, new | {"rope_theta": 10000}):
        assert keys_after(section, change)[key] == 500


@pytest.mark.parametrize("section", STACKS)
def test_a_transformer_of_another_design_is_refused_by_name(section):
    for named, change in {
        "hidden_act": {"hidden_act": "relu"},
        "attention_bias": {"attention_bias": True},
        "partial_rotary_factor": {"partial_rotary_factor": 0.5},
        "rope_scaling.type": {"rope_scaling": {"type": "linear", "factor": 2}},
        "rope_parameters.rope_type": {"rope_parameters": {"rope_type": "yarn", "factor": 2}},
        "rope_parameters.full_attention": {"rope_parameters": {"full_attention": {"rope_theta": 500}}},
    }.items():
        with pytest.raises(qtts.ModelError, match=f"{section}.{named} is"):
            keys_after(section, change)


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("talker_config", "rope_theta", None),
        ("talker_config.code_predictor_config", "rope_theta", None),
        ("talker_config", "use_sliding_window", True),
        ("speaker_encoder_config", "sample_rate", 16000),
        ("encoder_config", "pad_mode", "reflect"),
        ("encoder_config", "use_causal_conv", False),
        ("", "input_sample_rate", 16000),
        ("", "decode_upsample_rate", 960),
    ],
)
def test_a_setting_that_would_change_the_sound_is_not_passed_over(section, key, value):
    with pytest.raises(qtts.ModelError, match=f"{section}.{key} is"):
        keys_after(section, {key: value})


def test_a_checkpoint_saved_by_transformers_5_gives_the_same_file(qwen_checkpoint, qwen_model, tmp_path):
    def move_rope(config):
        for stack in (config["talker_config"], config["talker_config"]["code_predictor_config"]):
            stack["rope_parameters"] = stack.pop("rope_scaling", {}) | {"rope_theta": stack.pop("rope_theta")}

    checkpoint = edited(qwen_checkpoint(), tmp_path / "in", move_rope, "config.json")
    settings = read_json(checkpoint / "tokenizer_config.json")
    added = [{"id": int(number), **token} for number, token in settings.pop("added_tokens_decoder").items()]
    lines = (checkpoint / "merges.txt").read_text(encoding="utf-8").splitlines()
    merges = [line.split(" ") for line in lines if not line.startswith("#version")]
    whole = {"added_tokens": added, "model": {"vocab": read_json(checkpoint / "vocab.json"), "merges": merges}}
    (checkpoint / "tokenizer.json").write_text(json.dumps(whole))
    (checkpoint / "tokenizer_config.json").write_text(json.dumps(settings))
    for name in ("vocab.json", "merges.txt"):
        (checkpoint / name).unlink()
    talker = convert(checkpoint, tmp_path / "model", "f32")
    assert talker.read_bytes() == (qwen_model() / talker.name).read_bytes()


@pytest.mark.parametrize("name", [MAIN, CODEC, "speech_tokenizer/config.json", "vocab.json", "merges.txt"])
def test_a_missing_file_is_named(name, qwen_checkpoint, tmp_path):
    checkpoint = shutil.copytree(qwen_checkpoint(), tmp_path / "in")
    (checkpoint / name).unlink()
    with pytest.raises(qtts.ModelError, match=f"lacks (the file )?{name}"):
        convert(checkpoint, tmp_path / "model")


@pytest.mark.parametrize("share", [0.01, 0.999], ids=["in the talker", "in the codec"])
def test_a_conversion_never_looks_like_a_model_before_it_ends(share, qwen_checkpoint, tmp_path):
    conversion, done = FAMILY.plan_conversion(Source(qwen_checkpoint()), "q8_0", None), []

    def advance(values):
        done.append(values)
        if sum(done) > share * conversion.values:
            with pytest.raises(qtts.ModelError, match="holds no model"):  # what a kill would leave
                qtts.load(tmp_path)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        conversion.write(tmp_path, advance)
    assert not list(tmp_path.iterdir())


def test_a_sharded_checkpoint_gives_the_same_file(qwen_checkpoint, qwen_model, tmp_path):
    checkpoint = shutil.copytree(qwen_checkpoint(), tmp_path / "in")
    tensors = load_file(qwen_checkpoint() / MAIN)
    (checkpoint / MAIN).unlink()
    homes = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(homes.values()):
        save_file({name: tensors[name] for name in tensors if homes[name] == shard}, checkpoint / shard)
    (checkpoint / f"{MAIN}.index.json").write_text(json.dumps({"weight_map": homes}))
    talker = convert(checkpoint, tmp_path / "model", "f32")
    assert talker.read_bytes() == (qwen_model() / talker.name).read_bytes()


def test_an_official_fine_tune_speaks_with_its_one_voice(qwen_checkpoint, tmp_path):
    """It comes from Base, and keeps the speaker encoder's config without its tensors."""

    def drop_encoder(tensors):
        for name in [name for name in tensors if name.startswith("speaker_encoder.")]:
            del tensors[name]

    def add_voice(config):
        config["tts_model_type"] = "custom_voice"
        config["talker_config"] |= {"spk_id": {"MyVoice": 3000}, "spk_is_dialect": {"MyVoice": False}}

    checkpoint = edited(qwen_checkpoint("1.7B-Base"), tmp_path / "dropped", drop_encoder)
    model = convert(edited(checkpoint, tmp_path / "tuned", add_voice, "config.json"), tmp_path / "model")
    with qtts.load(model) as tts:
        assert list(tts.voices) == ["myvoice"]
    np.testing.assert_array_equal(codes_of(model, voice="MyVoice"), codes_of(model))
