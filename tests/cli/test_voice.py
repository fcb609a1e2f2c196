import dataclasses

import numpy as np
import pytest

import qtts
from qtts.cli.voice import SAMPLES
from qtts.models import catalogue, installed
from qtts.voices import store
from qtts.voices.voice import changed
from support.links import link_or_skip
from support.memos import RATE, talk, write_encoded

pytestmark = pytest.mark.usefixtures("warm_cache")
SPEAK = "speak", "Hi.", "-o", "-", "--max-frames", 2, "--seed", 1, "--chunk-frames", 0
BASE, PRESETS = (catalogue.entries()[name] for name in ("qwen3-0.6b-base", "qwen3-0.6b"))


@pytest.fixture
def memo(tmp_path):
    return write_encoded(tmp_path, "16.wav", talk(0.3, 1.2, 0.3))


@pytest.fixture
def base(qwen_model):
    return qwen_model("0.6B-Base")


def test_add_list_speak_export_and_remove(command, memo, base, tmp_path):
    assert command("voice", "add", "Me", "--transcript", "Hello there.", memo).status == 0
    assert command("voice", "list").out.splitlines()[1].split() == ["Me", "no", "kept", "Hello", "there."]
    assert "already" in command("voice", "add", "me", memo).err
    assert "-m" in command("voice", "export", "me", tmp_path / "me.pb").err

    spoken = command(*SPEAK, "-m", base, "--voice", "ME")
    assert spoken.status == 0 and spoken.data
    for name in "me.voice", "me.pb", "me.rvq":
        assert command("voice", "export", "me", tmp_path / name, "-m", base).status == 0
        assert command("voice", "add", "copy", tmp_path / name, "--replace").status == 0
        assert command(*SPEAK, "-m", base, "--voice", "copy").data == spoken.data

    assert command("voice", "remove", "me").status == 0 and store.names() == ["copy"]
    assert "no stored voice" in command("voice", "remove", "me").err


def test_with_a_model_it_is_encoded(command, memo, base):
    command("voice", "add", "kept", memo, "-m", base)
    command("voice", "add", "bare", memo, "-m", base, "--no-keep-recording")
    kept, bare = store.find("kept"), store.find("bare")
    assert kept.recording and bare.recording is None and bare.model
    assert np.array_equal(kept.embedding, bare.embedding)


def test_a_damaged_voice_is_listed_and_can_be_removed(command, memo):
    command("voice", "add", "me", memo)
    (store.folder() / "bad.voice").write_bytes(b"junk")
    done = command("voice", "list")
    assert done.status == 0 and "unreadable" in done.out and "kept" in done.out and "bad.voice" in done.err
    assert command("voice", "remove", "bad").status == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["me"], "not both"),
        (["me", "a.wav", "--describe", "calm"], "not both"),
        (["me", "a.wav", "--no-keep-recording"], "Add -m"),
        (["me", "a.wav", "--seed", 0], "--seed goes with --describe"),
        (["me", "a.pb", "--transcript", "Hi."], "is a voice file"),
        (["me", "missing.wav", "-m", BASE.name], "missing.wav"),
        (["../me", "--describe", "calm"], "cannot name"),
        (["me", "--describe", " "], "empty"),
        (["me", "--describe", "calm", "--transcript", "Hi."], "no --transcript"),
        (["me", "--describe", "calm", "--language", "xx"], "no sample"),
    ],
)
def test_a_slip_costs_no_download(command, hub, arguments, words):
    done = command("voice", "add", *arguments)
    assert done.status and words in done.err and not hub.requests and not store.names()


@pytest.mark.parametrize("finish", ["end", "limit"])
def test_a_described_voice_is_its_sample(command, qwen_model, base, monkeypatch, finish):
    speak, calls = qtts.Model.speak, []

    def briefly(model, text, **options):  # generated weights neither speak nor stop
        calls.append((text, options))
        speech = speak(model, text, max_frames=1, **options)
        segments = [dataclasses.replace(each, finish=finish) for each in speech.segments]
        return dataclasses.replace(speech, samples=talk(0.2, 4, 0.2), segments=segments)

    monkeypatch.setattr(qtts.Model, "speak", briefly)
    design = "--design-model", qwen_model("1.7B-VoiceDesign"), "--language", "de", "--seed", 5
    done = command("voice", "add", "calm", "--describe", "a calm man", *design, "-m", base)
    assert calls == [(SAMPLES["german"], {"instruct": "a calm man", "language": "german", "seed": 5})]
    if finish == "end":
        voice = store.find("calm")
        assert (voice.description, voice.transcript) == ("a calm man", SAMPLES["german"]) and len(voice.codes) > 12
    else:
        assert "another --seed" in done.err and not store.names()


def test_a_recording_picks_a_model_that_clones(command, hub, memo, qwen_checkpoint):
    assert "no file" in command(*SPEAK, "--voice", "typo.m4a").err and not hub.requests
    hub.publish(PRESETS.repository, PRESETS.revision, qwen_checkpoint())
    assert command(*SPEAK, "--voice", "ryan").status == 0
    assert "No model that clones" in command(*SPEAK, "--voice", memo).err

    hub.publish(BASE.repository, BASE.revision, qwen_checkpoint("0.6B-Base"))
    assert command(*SPEAK, "--voice", memo).status == 0
    assert list(installed.models()) == [PRESETS.name, BASE.name]
    command("voice", "add", "me", memo)
    assert command(*SPEAK, "--voice", "me").status == 0


@pytest.mark.parametrize(
    ("text", "fault"), [("Hi.", "short"), ("." * 150, "short"), (SAMPLES["english"] * 5, "long")], ids=range(3)
)
def test_the_command_stores_no_misfit(command, tmp_path, text, fault):
    done = command(
        "voice", "add", "me", write_encoded(tmp_path, "16.wav", talk(0.3, 6, 0.4, 6, 0.3)), "--transcript", text
    )
    assert done.status == 1 and f"too {fault}" in done.err and not store.names()


def test_a_model_refuses_a_new_misfit_and_speaks_a_stored_one(command, base, tmp_path):
    sound, words = (talk(0.2, 1.2, 0.2), RATE), SAMPLES["english"]
    kept = qtts.Voice.from_recording(sound)
    store.add("old", changed(kept, transcript=words))
    assert command("voice", "export", "old", tmp_path / "old.voice", "-m", base).status == 0
    with qtts.load(base) as tts:
        for voice in ("old", tmp_path / "old.voice"):
            assert len(tts.speak("Hi.", voice=voice, max_frames=1).samples)
        with pytest.raises(qtts.VoiceError, match="too long"):
            tts.clone(sound, words)
        for voice in (kept, kept.recording, tts.clone(sound, "Hello there.")):
            with pytest.raises(qtts.VoiceError, match="too long"):
                tts.speak("Hi.", voice=voice, transcript=words, max_frames=1)


def test_restore_and_purge(command, memo):
    assert "restore" not in command("voice", "add", "Al's", memo, "--transcript", "The first.").out
    advice = f'qtts voice restore "{store.names()[0]}"'
    assert advice in command("voice", "add", "Al's", memo, "--transcript", "The second.", "--replace").out
    assert advice in command("voice", "remove", "Al's").out
    rows = [line.split() for line in command("voice", "list", "--deleted").out.splitlines()[1:3]]
    assert [(*row[:2], row[-1]) for row in rows] == [("Al's", "1", "second."), ("Al's", "2", "first.")]
    assert command("voice", "restore", "al's", "--version", 2).status == 0
    assert command("voice", "purge").status and command("voice", "purge", "al's", "--all").status
    assert "Erased 1 " in command("voice", "purge", "al's").out
    assert "No deleted" in command("voice", "purge", "al's").err
    assert "No deleted" in command("voice", "restore", "al's").err
    assert store.find("al's").transcript == "The first."


def test_no_input_is_written_over(command, memo, base, tmp_path):
    assert command("voice", "add", "me", memo).status == 0
    stored, link = store.folder() / "me.voice", tmp_path / "link.voice"
    before = memo.read_bytes(), stored.read_bytes()
    assert "an input" in command("voice", "export", "me", stored, "-m", "not loaded").err
    assert "an input" in command("voice", "add", "me", stored, "--replace").err
    link_or_skip(link, memo)
    with qtts.load(base) as model:
        cloned = model.clone(memo)
    for voice in qtts.Voice.from_recording(str(link)), cloned, cloned.with_embedding(cloned.embedding):
        for target in memo, link:
            with pytest.raises(qtts.OutputError, match="an input"):
                voice.save(target)
    assert (memo.read_bytes(), stored.read_bytes()) == before
