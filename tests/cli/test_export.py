"""`qtts export`: vocoders that run without qtts."""

import functools
import json
import shutil
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import qtts
from qtts.families import find_model
from qtts.families.base import INT8_SUFFIX
from qtts.families.qwen3.compat.qts_folder import VOCODER_FILE
from qtts.graphs.session import Run
from qtts.graphs.stored import open_graph
from qtts.models.export import export_vocoder
from support.foreign import write, write_qts_ggufs, write_qwentts_pair
from support.qwen import decibels

LONG = 140  # frames: past every attention window, and into a second band
each_family = pytest.mark.parametrize("family", ["qwen", "pocket", "kyutai"])
each_form = pytest.mark.parametrize("streaming", [False, True], ids=["whole", "streaming"])


@pytest.fixture(scope="module")
def models(qwen_model, pocket_model, kyutai_model):
    return {"qwen": qwen_model, "pocket": pocket_model, "kyutai": kyutai_model}


@pytest.fixture(scope="module")
def exported(models, tmp_path_factory):
    @functools.cache
    def export(family, streaming=False):
        out = tmp_path_factory.mktemp("exported") / "out.onnx"
        export_vocoder(str(models[family]()), out, streaming=streaming)
        return out

    return export


@functools.cache
def reference(model):
    """Random frames, and their samples from the graph that qtts speaks with."""
    family, main = find_model(model)
    vocoder, random = family.vocoder_graph(main), np.random.default_rng(0)
    session = open_graph(vocoder.file, vocoder.recipe, threads=1)
    ports = {port.name: port.shape for port in session.runtime.get_inputs()}
    if "latents" in ports:
        frames = random.standard_normal((LONG, ports["latents"][1]), np.float32)
        return {"latents": frames}, Run(session)(latents=frames)
    size = vocoder.file.info("tok_dec.vq_first.0.codebook").shape[0]
    frames = random.integers(0, size, (LONG, ports["codes"][1]))
    if family.name == "kyutai":
        frames[LONG // 2 :, -1] = -1
    skip = {"skip": np.zeros(1, np.int64)} if "skip" in ports else {}
    return {"audio_codes": frames}, Run(session)(codes=frames.astype(np.int32), **skip)


def metadata_of(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


def in_onnx_runtime(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def in_openvino(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "openvino.tools.ovc", None)  # its converter is what sends telemetry
        openvino = pytest.importorskip("openvino")
    assert "openvino_telemetry" not in sys.modules
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return openvino.Core().compile_model(path, "CPU", settings)


def worst_decibels(runtime, path, model, streaming):
    """It goes by the file's metadata alone, as a user would."""
    run, metadata, (inputs, wanted) = runtime(path), metadata_of(path), reference(model)
    ((name, frames),), states, size = inputs.items(), json.loads(metadata["states"]), int(metadata["frame_samples"])
    state, found = {each["input"]: np.zeros(each["shape"], each["dtype"]) for each in states}, []
    for start, stop in [(0, 1), (1, 8), (8, LONG - 1), (LONG - 1, LONG)] if streaming else [(0, 1), (0, 7), (0, LONG)]:
        outputs = run({name: frames[None, start:stop], **state})
        state = {each["input"]: outputs[each["output"]] for each in states}
        assert outputs["audio_values"].shape == (1, (stop - start) * size)
        found.append(decibels(outputs["audio_values"][0], wanted[start * size : stop * size]))
    return min(found)


@each_family
@each_form
@pytest.mark.parametrize("runtime", [in_onnx_runtime, pytest.param(in_openvino, marks=pytest.mark.slow)])
def test_it_sounds_as_qtts_does(runtime, family, streaming, models, exported):
    assert worst_decibels(runtime, exported(family, streaming), models[family](), streaming) > 70


@each_family
@each_form
def test_it_is_one_standard_file(family, streaming, models, exported):
    path = exported(family, streaming)
    model, metadata = onnx.load(path, load_external_data=False), metadata_of(path)
    onnx.checker.check_model(model, full_check=True)
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 17)]
    assert not any(tensor.external_data for tensor in model.graph.initializer)
    assert list(path.parent.iterdir()) == [path]
    assert models[family]().name.encode() not in path.read_bytes()
    states = [each["input"] for each in json.loads(metadata["states"])]
    assert [port.name for port in model.graph.input][1:] == states
    assert model.graph.output[0].name == "audio_values"
    assert "state_position" in states if streaming else not states
    assert (metadata["sample_rate"], metadata["license"]) == ("24000", "unknown")


def test_it_serves_as_the_vocoder_of_a_qts_folder(qwen_model, qwen_checkpoint, exported, tmp_path):
    with qtts.load(qwen_model()) as model:
        codes = model.speak("Hello there.", seed=1, max_frames=3).segments[0].codes
    outputs = in_onnx_runtime(exported("qwen"))(
        {"audio_codes": np.vstack([codes, np.full((2, 16), -1, np.int64)])[None]}
    )
    assert outputs["audio_lengths"].tolist() == [3 * 1920]
    shutil.copy(exported("qwen"), tmp_path / VOCODER_FILE)
    write_qts_ggufs(qwen_checkpoint(), tmp_path, "qwen3-tts-0.6b")
    with qtts.load(tmp_path) as model:
        assert (
            decibels(outputs["audio_values"][0, : 3 * 1920], model._runtime.synthesizer.decoder(None).decode(codes))
            > 70
        )
    with pytest.raises(qtts.ModelError, match="ONNX already"):
        export_vocoder(str(tmp_path), tmp_path / "out.onnx")


def test_a_codec_of_fewer_bits_is_widened(qwen_checkpoint, tmp_path):
    pair, out = tmp_path / "pair", tmp_path / "out.onnx"
    write_qwentts_pair(qwen_checkpoint(), pair, "Q8_0")
    export_vocoder(str(pair), out)
    assert worst_decibels(in_onnx_runtime, out, pair, streaming=False) > 70


def test_an_int8_vocoder_is_left_out_and_the_licence_is_kept(command, qwen_model, exported, tmp_path):
    folder = shutil.copytree(qwen_model(), tmp_path / "model")
    main, out = find_model(folder)[1], folder / "out.onnx"
    main.with_suffix(INT8_SUFFIX).touch()
    result = command("export", folder, out)
    assert (result.status, "float32" in result.err) == (0, True)
    assert out.read_bytes() == exported("qwen").read_bytes()

    write(main, "qwen3-tts", {"qwen3-tts.talker.block_count": 1, "general.license": "CC-BY-4.0"})
    assert command("export", folder, out, "--streaming").status == 0
    assert metadata_of(out)["license"] == "CC-BY-4.0"


@pytest.mark.parametrize(
    ("model", "out", "message"),
    [
        ("model", "out.gguf", "ends in .onnx"),
        ("model", "absent/out.onnx", "the folder exists"),
        ("model", "model/vocoder.onnx", "an input too"),
        ("model", "piper.onnx", "a file of the model"),
        ("piper.onnx", "out.onnx", "ONNX already"),
        ("qwen3-1.7b", "out.onnx", "qtts pull qwen3-1.7b"),
    ],
)
def test_a_refusal_changes_nothing(model, out, message, command, qwen_model, tmp_path, monkeypatch):
    def contents():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*") if path.is_file()}

    monkeypatch.chdir(tmp_path)
    shutil.copytree(qwen_model(), "model")
    for name in ("piper.onnx", "piper.onnx.json"):
        (tmp_path / name).write_text("{}")
    before, result = contents(), command("export", model, out)
    assert result.status
    assert message in result.err
    assert contents() == before
