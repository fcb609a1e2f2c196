"""Getting the models and their voices, from a hub on loopback."""

import numpy as np
import pytest

import qtts
from qtts.cli.models import pull
from qtts.families.kyutai.voices import PRESETS, REPOSITORY
from qtts.models import catalogue, installed
from qtts.models.convert import convert
from qtts.models.verify import verify
from support.hub import empty_home, serving
from support.kyutai import LARGE, SMALL

SUFFIX = ".1e68beda@240.safetensors"


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path, qtts_home, kyutai_checkpoint):
    empty_home(monkeypatch, tmp_path / "home", qtts_home)
    with serving(monkeypatch) as hub:
        voices = hub.repositories[REPOSITORY, "main"] = {}
        for name, suffix in ((LARGE, SUFFIX), (SMALL, "")):
            entry, folder = catalogue.entries()[name], kyutai_checkpoint(name)
            hub.publish(entry.repository, entry.revision, folder)
            hub.publish(entry.repository, "main", folder)
            voices |= {each + suffix: (folder / f"voices/alba.wav{suffix}").read_bytes() for each in PRESETS.values()}
            voices["expresso/a.wav" + suffix] = (folder / f"voices/marius.wav{suffix}").read_bytes()
        yield hub


def codes(model, voice):
    return model.speak("Hi there.", voice=voice, seed=1, max_frames=3).segments[0].codes


@pytest.mark.slow
def test_a_pulled_model_has_presets_and_fetches_other_voices_once(hub, caplog, kyutai_checkpoint):
    with qtts.load(pull(LARGE)) as model:
        assert model.voices == list(PRESETS) and set(model.voice_licences.values()) == {"CC0", "CC-BY-4.0"}
        assert np.array_equal(codes(model, None), codes(model, "alba")) and "The voice" not in caplog.text
        named, requests = codes(model, "expresso/a.wav"), hub.requests
        assert [each.levelname for each in caplog.records if "expresso/a.wav is under" in each.message] == ["WARNING"]
        assert np.array_equal(named, codes(model, "expresso/a.wav")) and hub.requests == requests
        assert np.array_equal(named, codes(model, kyutai_checkpoint() / f"voices/marius.wav{SUFFIX}"))
        assert not np.array_equal(named, codes(model, None))
        for unknown in ("expresso/b.wav", "nobody", "vctk/../a.wav"):
            with pytest.raises(qtts.VoiceError, match="There is no voice"):
                codes(model, unknown)
        with pytest.raises(qtts.VoiceError, match="encoder is not published"):
            codes(model, kyutai_checkpoint(SMALL) / "voices/alba.wav")
    figures = verify(LARGE)["kv_cache"]["f32"]
    assert 0 < figures["talker_kl"] < 0.01 and 0 < figures["predictor_kl"] < 0.01


def test_a_hub_id_converts_with_presets_or_without(hub, tmp_path, caplog):
    repository = catalogue.entries()[SMALL].repository
    with qtts.load(convert(repository, tmp_path / "a")) as model:
        assert model.can_clone and model.voice_licences["alba"] == "CC-BY-4.0"
        assert not np.array_equal(codes(model, "expresso/a.wav"), codes(model, None))
    del hub.repositories[REPOSITORY, "main"]
    assert installed.describe(convert(repository, tmp_path / "b"))["voices"] == []
    assert "no preset voices" in caplog.text


@pytest.mark.parametrize("asked", [{"quant": "mixed"}, {"vocoder": "int8"}])
def test_what_the_family_lacks_is_refused_before_a_download(hub, asked):
    with pytest.raises(qtts.OptionError, match="A kyutai model has no"):
        pull(LARGE, **asked)
    assert hub.requests == 0
