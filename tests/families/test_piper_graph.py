"""The cache of a Piper voice's optimised graph."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import qtts
from qtts.families.piper import graph
from qtts.families.piper.graph import NOISE, NOISE_VALUES, open_voice
from qtts.graphs.session import Run

X = np.ones(1000, np.float32)
WEIGHTS = np.arange(1000, dtype=np.float32)


def write(path, weights, **saving):
    """Its output is x times the weights, plus noise."""
    nodes = [
        helper.make_node("Mul", ["x", "weights"], ["product"]),
        helper.make_node("RandomNormalLike", ["x"], ["noise"]),
        helper.make_node("Add", ["product", "noise"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None]) for name in "xy")
    body = helper.make_graph(nodes, "voice", [x], [y], [numpy_helper.from_array(weights, "weights")])
    onnx.save(helper.make_model(body, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path, **saving)


def speaks(voice, weights=WEIGHTS, providers=None):
    output = Run(open_voice(voice, 1, providers))(x=X, **{NOISE: np.full(NOISE_VALUES, 0.5, np.float32)})
    return np.array_equal(output, weights + 0.5)


def stored(voice):
    return list(voice.parent.glob("home/cache/models/*/piper-graph.*"))


@pytest.fixture
def voice(tmp_path, monkeypatch):
    monkeypatch.setenv("QTTS_HOME", str(tmp_path / "home"))
    write(tmp_path / "voice.onnx", WEIGHTS)
    return tmp_path / "voice.onnx"


def test_a_second_start_does_not_read_the_voice(voice, monkeypatch):
    assert speaks(voice)
    monkeypatch.delattr(graph, "_with_noise_input")
    assert speaks(voice)


def test_another_voice_or_runtime_gets_another_graph(voice, monkeypatch):
    assert speaks(voice)
    write(voice.with_name("other"), -WEIGHTS)
    voice.with_name("other").replace(voice)
    assert speaks(voice, -WEIGHTS)
    before = stored(voice)
    monkeypatch.setattr(onnxruntime, "__version__", "0")
    assert speaks(voice, -WEIGHTS) and len(stored(voice)) == 1 and stored(voice) != before


def test_damage_that_the_cache_misses_is_mended(voice, monkeypatch):
    monkeypatch.setattr("qtts.files.hashes.quick_checksum", lambda path: b"")
    assert speaks(voice)
    (path,) = stored(voice)
    path.write_bytes(path.read_bytes().replace(b"Mul", b"Div"))
    assert speaks(voice) and b"Div" not in path.read_bytes()


def test_it_speaks_with_no_cache(voice):
    voice.with_name("home").touch()
    assert speaks(voice)


def test_another_provider_gets_no_graph_that_was_optimised_for_the_cpu(voice):
    assert speaks(voice, providers=[("CPUExecutionProvider", {})]) and not stored(voice)


def test_weights_in_another_file_are_read_anew(voice):
    write(voice, WEIGHTS, save_as_external_data=True, location="weights")
    assert speaks(voice)
    voice.with_name("weights").write_bytes((-WEIGHTS).tobytes())
    assert speaks(voice, -WEIGHTS)


def test_a_broken_voice_is_named_and_leaves_no_graph(voice):
    voice.write_bytes(voice.read_bytes()[:100])
    with pytest.raises(qtts.ModelError, match=r"voice\.onnx"):
        open_voice(voice, 1, None)
    assert not stored(voice)
