import json
import re

import pytest

from qtts.models import catalogue, installed
from qtts.models.locate import locate
from support.damage import PIPER_CONFIG

DEFAULT, PIPER = (catalogue.entries()[name] for name in ("qwen3-0.6b", "piper-ljspeech"))


@pytest.fixture
def loaded(hub, qwen_model, monkeypatch):
    """The names that the command loads. The hub has a stand-in for Piper, so a tiny model speaks in their place."""
    import qtts

    names, load = [], qtts.load
    config = json.dumps(PIPER_CONFIG).encode()
    hub.repositories[PIPER.repository, PIPER.revision] = {PIPER.entry: b"graph", f"{PIPER.entry}.json": config}

    def noting(place):
        names.append(locate(place).name)
        return load(qwen_model())

    monkeypatch.setattr(qtts, "load", noting)
    return names


SPEAK = "speak", "Hi.", "-o", "-", "--max-frames", 1


def test_with_no_model_the_default_is_pulled(command, hub, loaded, qwen_checkpoint):
    hub.publish(DEFAULT.repository, DEFAULT.revision, qwen_checkpoint())
    assert command(*SPEAK).status == 0
    assert loaded == list(installed.models()) == [DEFAULT.name]


def test_a_refused_default_gives_way_to_the_next_family(command, loaded):
    pytest.importorskip("piper")
    done = command("speak", "Hi.", "-o", "-")  # Piper has no --max-frames
    assert (done.status, loaded) == (0, [PIPER.name])
    assert f"The hub refused {DEFAULT.name}" in done.err and "Choosing piper-ljspeech, instead" in done.err
    assert "1.7b" not in done.err and "open weights" not in done.err and done.err.count("refused pocket") == 1


def test_a_named_model_is_never_replaced(command, loaded):
    done = command(*SPEAK, "-m", DEFAULT.name)
    assert (done.status, done.out, loaded) == (1, "", []) and "refused" in done.err


def test_a_bad_download_is_no_reason_to_change_models(command, hub, loaded, qwen_checkpoint):
    hub.publish(DEFAULT.repository, DEFAULT.revision, qwen_checkpoint())
    hub.damaged.add("model.safetensors")
    assert (command(*SPEAK).status, loaded) == (1, [])


def test_when_every_family_is_refused(command):
    done = command(*SPEAK)
    assert done.status == 1 and "none could be fetched" in done.err


def test_pull_list_inspect_and_remove(command, hub, qwen_checkpoint):
    hub.publish(DEFAULT.repository, DEFAULT.revision, qwen_checkpoint())
    assert "qtts pull" in command("inspect", DEFAULT.name).err and hub.requests == 0
    assert command("pull", DEFAULT.name, "--quant", "q4_0", "--no-calibration", "--keep").status == 0
    assert DEFAULT.source().bytes_held()
    assert re.search(r"qwen3-0.6b +q4_0", command("models").out)
    assert all(fact in command("inspect", DEFAULT.name).out for fact in ("qwen3", "Q4_0", "ryan", "german"))
    assert command("remove", DEFAULT.name).status == 0
    assert re.search(r"qwen3-0.6b +no", command("models").out) and not DEFAULT.source().bytes_held()


def test_convert_then_inspect_the_codec(command, qwen_checkpoint, tmp_path):
    assert "Q8_0.gguf" in command("convert", qwen_checkpoint(), tmp_path / "out").out
    done = command("inspect", next(tmp_path.glob("out/*tokenizer*.gguf")), "--tensors")
    assert done.status == 0 and "tok_dec." in done.out
    assert "qtts convert" in command("inspect", qwen_checkpoint()).err
