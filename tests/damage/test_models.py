"""Damaged model files and configs: each speaks, or is refused in one line."""

import json
import shutil

import numpy as np
import pytest
import yaml

from qtts.errors import ModelError
from qtts.families import families
from qtts.families.qwen3 import calibration, int8_file
from qtts.families.qwen3.files import open_codec
from qtts.files.hub import Source
from qtts.models import installed
from qtts.models.locate import locate_installed
from support.damage import (
    PIPER_CONFIG,
    Parts,
    changed_bytes,
    changed_values,
    first_frame,
    piper_graph,
    replace,
    survives,
)
from support.qwen import edited


def damage_gguf(folder, pattern, count):
    (path,) = folder.glob(pattern)
    parts = Parts(path)
    replace(path, parts.header() + parts.data)
    first_frame(folder)

    def attempt(random):
        replace(path, parts.changed(random))
        installed.describe(folder)
        first_frame(folder)

    survives(count, attempt)


@pytest.mark.parametrize(
    ("family", "pattern"), [("qwen", "*talker*"), ("qwen", "*tokenizer*"), ("pocket", "*.gguf"), ("kyutai", "*.gguf")]
)
def test_a_gguf(family, pattern, request, tmp_path):
    damage_gguf(shutil.copytree(request.getfixturevalue(f"{family}_model")(), tmp_path / "model"), pattern, 6)


def test_an_int8_vocoder(qwen_model, tmp_path):
    folder = shutil.copytree(qwen_model(), tmp_path / "model")
    (talker,) = folder.glob("*talker*")
    codec = open_codec(talker, None)
    peaks = calibration._peaks(codec, [np.ones((1, 16), np.int32)])  # far quicker than a true calibration
    keys = {"codec": int8_file.codec_key(codec), "candidates": len(peaks), "snr": 30.0, "least_snr": 30.0}
    calibration._write(talker.with_suffix(".int8-vocoder"), codec, peaks, keys)
    damage_gguf(folder, "*.int8-vocoder", 3)


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("qwen3", "config.json"),
        ("qwen3", "generation_config.json"),
        ("qwen3", "tokenizer_config.json"),
        ("qwen3", "speech_tokenizer/config.json"),
        ("pocket", "*.yaml"),
        ("kyutai", "config.json"),
        ("kyutai", "mimi.json"),
    ],
)
def test_a_converters_config(family, name, request, tmp_path):
    made = request.getfixturevalue(f"{family.rstrip('3')}_checkpoint")()
    folder = shutil.copytree(made if made.is_dir() else made.parent, tmp_path / "checkpoint")
    (path,) = folder.glob(name)
    load, dump = (yaml.safe_load, yaml.safe_dump) if family == "pocket" else (json.loads, json.dumps)
    data = path.read_bytes()
    values = load(data)

    def plan():
        return families()[family].plan_conversion(Source(folder), "q8_0", None if made.is_dir() else made.name)

    def attempt(random):
        is_raw = random.random() < 0.2
        path.write_bytes(changed_bytes(data, random) if is_raw else dump(changed_values(values, random)).encode())
        plan()

    assert plan()
    survives(6, attempt)


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("seanet", "causal", False),
        ("seanet", "norm", "weight_norm"),
        ("seanet", "activation", "ReLU"),
        ("seanet", "true_skip", False),
        ("transformer", "causal", False),
        ("transformer", "gating", "silu"),
        ("transformer", "norm", "rms_norm"),
        ("transformer", "positional_embedding", "sin"),
    ],
)
def test_a_mimi_of_another_design_is_refused(section, key, value, kyutai_checkpoint, tmp_path):
    folder = edited(kyutai_checkpoint(), tmp_path / "c", lambda mimi: mimi[section].update({key: value}), "mimi.json")
    with pytest.raises(ModelError, match=rf"mimi\.json, {section}\.{key} is"):
        families()["kyutai"].plan_conversion(Source(folder), "f32", None)


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("tokenizer_config.json", lambda values: values["added_tokens_decoder"].update({"9" * 5000: {"content": "x"}})),
        ("config.json", lambda values: values["talker_config"]["spk_id"].update({"\ud800": 2100})),
        ("config.json", lambda values: values["talker_config"]["spk_id"].update({"a\nb": "x"})),
        ("model.safetensors", lambda tensors: tensors.update({"a\nb": np.ones(1, np.float32)})),
    ],
)
def test_an_odd_name_in_a_checkpoint(file, edit, qwen_checkpoint, tmp_path):
    with pytest.raises(ModelError, match=file) as refusal:
        families()["qwen3"].plan_conversion(Source(edited(qwen_checkpoint(), tmp_path / "c", edit, file)), "f32", None)
    assert "\n" not in str(refusal.value)


def test_a_piper_config(tmp_path):
    pytest.importorskip("piper")
    path = replace(tmp_path / "voice.onnx", piper_graph().SerializeToString())

    def speak(config):
        path.with_suffix(".onnx.json").write_text(json.dumps(config))
        return first_frame(path)

    assert speak(PIPER_CONFIG).any()
    survives(20, lambda random: speak(changed_values(PIPER_CONFIG, random)))


def test_an_installed_models_record(tmp_path, monkeypatch):
    monkeypatch.setenv("QTTS_HOME", str(tmp_path))
    entry = installed.find_entry("pocket")
    entry.folder.mkdir(parents=True)
    (entry.folder / "a.gguf").write_bytes(b"abc")
    record = {"format_version": 1, "quant": "q8_0", "revision": entry.revision, "files": {"a.gguf": 3}, "clones": True}

    def read(data):
        (entry.folder / "installed.json").write_bytes(data)
        locate_installed(entry.name)

    read(json.dumps(record).encode())
    survives(30, lambda random: read(json.dumps(changed_values(record, random)).encode()))
    survives(30, lambda random: read(changed_bytes(json.dumps(record).encode(), random)))
