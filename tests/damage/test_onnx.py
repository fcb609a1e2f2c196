"""An ONNX file may take its weights from its own folder only. test_stateless_vocoder.py has the qts engine's."""

import json
import shutil

import onnx
import pytest
from onnx.external_data_helper import set_external_data

from qtts.errors import ModelError
from support.damage import PIPER_CONFIG, first_frame, piper_graph, replace
from support.links import link_or_skip

WAYS = ["relative", "absolute", "link"]


def way_out(way, folder, outside):
    if way != "link":
        return f"../{outside.name}" if way == "relative" else str(outside)
    link_or_skip(folder / "link", outside)
    return "link"


@pytest.mark.parametrize("way", WAYS)
def test_a_piper_voice(way, tmp_path):
    pytest.importorskip("piper")
    (folder := tmp_path / "voice").mkdir()
    (folder / "voice.onnx.json").write_text(json.dumps(PIPER_CONFIG))

    def speak(location):
        graph = piper_graph()
        (weight,) = graph.graph.initializer
        for place in (folder, tmp_path):
            (place / "weights").write_bytes(weight.raw_data)
        set_external_data(weight, location, 0, len(weight.raw_data))
        weight.ClearField("raw_data")
        return first_frame(replace(folder / "voice.onnx", graph.SerializeToString()))

    assert speak("weights").any()
    with pytest.raises(ModelError, match=r"voice\.onnx"):
        speak(way_out(way, folder, tmp_path / "weights"))


@pytest.mark.parametrize("way", WAYS)
def test_a_stored_vocoder(way, qwen_model, tmp_path):
    folder = shutil.copytree(qwen_model(), tmp_path / "model")
    (codec,) = folder.glob("*tokenizer*.gguf")
    location = way_out(way, folder, shutil.copy(codec, tmp_path / "weights"))
    graph = onnx.load(folder / "vocoder.onnx", load_external_data=False)
    for entry in (entry for tensor in graph.graph.initializer for entry in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    replace(folder / "vocoder.onnx", graph.SerializeToString())
    with pytest.raises(ModelError, match="ONNX Runtime cannot load"):
        first_frame(folder)
