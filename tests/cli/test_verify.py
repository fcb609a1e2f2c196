import json
import re
import shutil
import types

import numpy as np
import pytest

from qtts.families.measuring import divergence
from qtts.machine import cache_folder
from qtts.models import catalogue
from qtts.models.convert import convert
from qtts.weights.gguf_file import GGUFFile

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def few_frames(monkeypatch):
    for name in ("measuring.FRAMES", "qwen3.calibration._FRAMES"):
        monkeypatch.setattr(f"qtts.families.{name}", 6)


@pytest.fixture
def verify(command):
    def figures(*arguments):
        done = command("verify", *arguments, "--json")
        assert done.status == 0, done.err
        assert not (cache_folder() / ".verify").exists()
        return json.loads(done.out)

    return figures


def damage(path, name):
    """Turn a tensor's rows upside down."""
    file = GGUFFile(path)
    tensor = file.info(name)
    with path.open("rb+") as target:
        target.seek(tensor.offset)
        target.write(file.read(tensor)[::-1].tobytes())


def test_divergence_of_a_known_pair():
    kl, agreement = divergence(np.log([[0.25, 0.75], [0.9, 0.1]]) + 3, np.log([[0.6, 0.4], [0.9, 0.1]]))
    assert kl == pytest.approx((0.6 * np.log(0.6 / 0.25) + 0.4 * np.log(0.4 / 0.75)) / 2) and agreement == 0.5


def test_it_tells_a_bad_conversion_from_a_good_one(command, verify, qwen_checkpoint, tmp_path):
    path = convert(qwen_checkpoint(), tmp_path / "model", "f32")
    good = verify(path)
    exact = good["kv_cache"]["f32"]
    assert exact["talker_kl"] < 1e-9 and exact["predictor_kl"] < 1e-9 and exact["predictor_top1"] == 1
    assert 1e-6 < good["kv_cache"]["q8"]["talker_kl"] < 0.01 and good["vocoder_snr_db"] > 100
    damage(path, "code_pred.blk.0.ffn_down.weight")
    damage(next(path.parent.glob("*tokenizer*")), "tok_dec.dec.2.res.0.conv1.weight")
    refused = command("verify", path)
    assert good["checksums"] and refused.status == 1 and "does not match its checksum" in refused.err
    path.with_suffix(".sha256").unlink()
    bad = verify(path, "--source", qwen_checkpoint())
    assert bad["kv_cache"]["f32"]["predictor_kl"] > 0.1 and bad["vocoder_snr_db"] < 20
    assert bad["kv_cache"]["f32"]["talker_kl"] < 1e-9
    assert bad["vocoder_worst_db"] < bad["vocoder_snr_db"] and bad["vocoder_hiss_db"] < 30
    assert good["vocoder_worst_db"] > 100 and good["vocoder_hiss_db"] > 100


def test_a_pulled_model_is_checked_against_a_new_download(command, hub, qwen_checkpoint):
    entry = catalogue.entries()["qwen3-0.6b"]
    hub.publish(entry.repository, entry.revision, qwen_checkpoint())
    assert command("pull", entry.name, "--quant", "mixed", "--vocoder", "int8").status == 0
    assert command("pull", entry.name).status == 0
    done = command("verify", entry.name)
    assert "int8 vocoder" in done.out and "PREDICTOR KL" in done.out
    snr, worst, hiss, floor = map(float, re.findall(r"(\S+) dB", done.out))
    assert 28 < snr < 40 and 24 < worst < snr and hiss > floor
    assert hub.starts_of("model.safetensors") == [0, 0] and not entry.source().folder.exists()
    assert command("pull", entry.name, "--vocoder", "f32").status == 0
    assert "float32" in command("inspect", entry.name).out


def test_pocket_latents_are_nearer_with_more_bits(verify, pocket_model, pocket_checkpoint):
    exact, rough = (verify(pocket_model(quant=quant), "--source", pocket_checkpoint()) for quant in ("f32", "q4_0"))
    assert exact["kv_cache"]["f32"]["latent_snr_db"] > 100 > exact["kv_cache"]["q8"]["latent_snr_db"] > 30
    assert 5 < rough["kv_cache"]["f32"]["latent_snr_db"] < 30


@pytest.mark.parametrize("name", ["kyutai-1.6b", "kyutai-0.75b"])
def test_kyutai_is_nearer_with_more_bits(name, verify, kyutai_model, kyutai_checkpoint):
    source = kyutai_checkpoint(name)
    exact, fine, rough = (verify(kyutai_model(name, quant), "--source", source) for quant in ("f32", "q8_0", "q4_0"))
    for stage in ("talker_kl", "predictor_kl"):
        assert exact["kv_cache"]["f32"][stage] < 1e-9 < fine["kv_cache"]["f32"][stage]
        assert rough["kv_cache"]["f32"][stage] > 10 * fine["kv_cache"]["f32"][stage]
    assert exact["vocoder_snr_db"] > 100


def test_piper_has_nothing_to_verify(command, tmp_path):
    for name in ("voice.onnx", "voice.onnx.json"):
        (tmp_path / name).write_text("{}")
    assert "nothing to verify" in command("verify", tmp_path / "voice.onnx").out


def test_what_stands_in_the_way_is_named(command, qwen_model, qwen_checkpoint, pocket_checkpoint, monkeypatch):
    assert "--source" in command("verify", qwen_model()).err
    assert "not a qwen3 checkpoint" in command("verify", qwen_model(), "--source", pocket_checkpoint()).err
    assert "sizes differ" in command("verify", qwen_model(), "--source", qwen_checkpoint("1.7B-Base")).err
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=100))
    assert "Verifying needs" in command("verify", qwen_model(), "--source", qwen_checkpoint()).err
    assert not (cache_folder() / ".verify").exists()
