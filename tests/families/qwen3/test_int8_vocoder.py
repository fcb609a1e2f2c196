import shutil

import numpy as np
import pytest

import qtts
from qtts.families.qwen3 import calibration, int8_file
from qtts.families.qwen3.files import CODEC_FILE, open_codec
from qtts.families.qwen3.vocoder import Vocoder
from qtts.graphs.builder import Graph
from qtts.graphs.dense import Dense
from qtts.graphs.int8 import product
from qtts.graphs.session import Session
from qtts.models import installed
from qtts.models.convert import convert
from qtts.options import LoadOptions
from qtts.weights.gguf_file import GGUFFile, TensorType
from support.qwen import decibels

pytestmark = pytest.mark.slow

CODES = np.random.default_rng(0).integers(0, 2048, (24, 16)).astype(np.int32)


@pytest.fixture(scope="module")
def talkers(qwen_checkpoint, tmp_path_factory):
    """By the SNR asked for."""
    return {
        snr: convert(qwen_checkpoint(), tmp_path_factory.mktemp("int8"), "mixed", vocoder="int8", vocoder_snr=snr)
        for snr in (0, 30)
    }


def decode(talker, int8=True, chunk=24):
    stored = int8_file.beside(talker) if int8 else None
    decoder = Vocoder(open_codec(talker, None), LoadOptions.parse({}), stored).decoder()
    return np.concatenate([decoder.decode(CODES[start : start + chunk]) for start in range(0, len(CODES), chunk)])


def test_mixed_shrinks_only_the_predictors_layers(talkers):
    tensors = GGUFFile(talkers[0]).tensors
    layers = {name for name in tensors if name.startswith("code_pred.blk") and len(tensors[name].shape) == 2}
    assert layers and layers == {name for name in tensors if tensors[name].type == TensorType.Q5_0}
    assert tensors["talker.blk.0.attn_q.weight"].type == TensorType.Q8_0


def test_layers_stay_float_to_keep_the_snr(talkers):
    exact = decode(talkers[0], int8=False)
    assert "35 of 35" in installed.describe(talkers[0])["vocoder"]
    assert 0 < len(int8_file.beside(talkers[30]).tensors) < 3 * 35
    calibrated = int8_file.beside(talkers[0]).fields.number(f"{int8_file.ARCHITECTURE}.snr")
    assert calibrated < 29 and decibels(decode(talkers[0]), exact) == pytest.approx(calibrated, abs=2)
    assert 29 < decibels(decode(talkers[30]), exact) < 40  # on codes that calibration never saw


@pytest.mark.parametrize(
    "layer",
    [
        Dense("tok_dec.upsample.0.conv", 64, 64, 2, stride=2),
        Dense("tok_dec.upsample.0.pwconv1", 64, 256),
        Dense("tok_dec.dec.1.conv_t", 64, 32, 16, stride=8),
        Dense("tok_dec.dec.1.res.1.conv1", 32, 32, 7, 3),
    ],
)
def test_a_layer_loses_only_its_rounding(layer, qwen_model, tmp_path):
    codec = GGUFFile(shutil.copy(qwen_model() / CODEC_FILE, tmp_path / CODEC_FILE))
    x = np.random.default_rng(0).standard_normal((50, layer.inputs), np.float32)
    calibration._write(tmp_path / "stored", codec, {layer: np.abs(x).max(axis=0)}, {})
    g = Graph(codec, streaming=False)
    given = g.input("x", list(x.shape))
    g.output("ours", product(g, layer, given, GGUFFile(tmp_path / "stored"), signed=False), ["time", layer.outputs])
    g.output("exact", layer.in_steps(g, given), ["time", layer.outputs])
    outputs = Session(g.serialise(""), codec.path, 1).run({"x": x})
    assert 35 < decibels(outputs["ours"], outputs["exact"]) < 50


def test_chunks_leave_no_seams(talkers):
    assert decibels(decode(talkers[30], chunk=1), decode(talkers[30])) > 35


def test_unsigned_weights_give_the_same_samples(talkers, monkeypatch):
    native = decode(talkers[0])
    monkeypatch.setattr(int8_file, "takes_signed_weights", lambda: False)
    assert decibels(decode(talkers[0]), native) > 80


def test_it_is_used_when_it_is_there(talkers, qwen_model, caplog):
    with qtts.load(talkers[30]) as tts, qtts.load(talkers[30], codec=qwen_model() / CODEC_FILE) as exact:
        assert "int8 vocoder" in tts.info.weight_type and "int8" not in exact.info.weight_type
        ours, theirs = (each.speak("Hello.", seed=1, raw=True, max_frames=12).samples for each in (tts, exact))
    assert 25 < decibels(ours, theirs) < 40
    assert "runs in float32" in caplog.text


def test_another_codec_or_a_cut_file_is_refused(talkers, qwen_model, tmp_path):
    folder = shutil.copytree(talkers[30].parent, tmp_path / "model")
    shutil.copy(qwen_model(seed=77) / CODEC_FILE, folder)
    with pytest.raises(qtts.ModelError, match="another codec"):
        qtts.load(folder)
    stored = next(folder.glob("*.int8-vocoder"))
    stored.write_bytes(stored.read_bytes()[:-200])
    with pytest.raises(qtts.ModelError, match="cut off"):
        qtts.load(folder)


def test_an_snr_out_of_reach_leaves_float_and_drops_the_old_file(
    talkers, qwen_checkpoint, tmp_path, caplog, monkeypatch
):
    folder = shutil.copytree(talkers[30].parent, tmp_path / "model")
    monkeypatch.setattr(calibration, "_FRAMES", 3)
    convert(qwen_checkpoint(), folder, "mixed", vocoder="int8", vocoder_snr=120)
    assert "stays float32" in caplog.text and installed.describe(folder)["vocoder"] == "float32"


@pytest.mark.parametrize("int8_seconds, warns", [(0.5, False), (1.0, True), (2.0, True)])
def test_converting_warns_if_int8_is_no_faster(int8_seconds, warns, qwen_checkpoint, tmp_path, caplog, monkeypatch):
    def every_layer(session, layers, clips, least):
        """This is the choice that 0 dB gives, without the long search."""
        return layers, calibration._meter(session, layers, clips)(layers)

    monkeypatch.setattr(calibration, "_choose", every_layer)
    monkeypatch.setattr(calibration, "_FRAMES", 3)
    monkeypatch.setattr(calibration, "_seconds", lambda codec, stored, codes: int8_seconds if stored else 1.0)
    talker = convert(qwen_checkpoint(), tmp_path, "mixed", vocoder="int8", vocoder_snr=0)
    assert ("--vocoder f32" in caplog.text) == warns
    assert int8_file.beside(talker) is not None


def test_choices_that_do_not_apply_are_refused(pocket_checkpoint, tmp_path):
    for options, message in (
        ({"quant": "mixed"}, "no code predictor"),
        ({"vocoder": "int8"}, "no int8 vocoder"),
        ({"vocoder": "int4"}, "f32 or int8"),
        ({"vocoder_snr": 20}, "only to an int8"),
        ({"vocoder": "int8", "vocoder_snr": float("nan")}, "from 0 to 120"),
    ):
        with pytest.raises(qtts.OptionError, match=message):
            convert(pocket_checkpoint(), tmp_path, **options)
    assert not list(tmp_path.iterdir())
