"""Several voices in one call. The weights are generated."""

import numpy as np
import pytest

import qtts
from qtts.model import runtime_of
from qtts.text.plan import QUOTED
from qtts.voices import store
from qtts.voices.voice import changed
from support.cloning import Cloning, model_of
from support.recordings import hum
from support.scripted import Scripted
from support.server_clients import recording


class Noting(Cloning):
    """Notes the voice of each generation and each decoder."""

    def __init__(self):
        super().__init__()
        self.may_encode.set()
        self.spoke, self.decoded, self.prepared = [], [], 0

    def prepare(self, voice):
        self.prepared += 1
        return "cloned"

    def begin(self, text, voice, *rest):
        self.spoke.append(voice)
        return super().begin(text, voice, *rest)

    def decoder(self, voice):
        self.decoded.append(voice)
        return super().decoder(voice)


@pytest.fixture
def family():
    return Noting()


@pytest.fixture
def tts(family):
    with model_of(family) as model:
        yield model


@pytest.fixture(autouse=True)
def own_store(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "folder", lambda: tmp_path / "voices")


def test_retries_and_decoders_use_the_segments_voice(tts, family):
    tts.speak("[voice:second] forever", retries=2)
    assert family.spoke == ["second"] * 3
    assert set(family.decoded) == {"second"}


def test_a_recordings_options_belong_to_the_calls_voice(tts, family):
    tts.speak('One. [voice:second] Two. [voice:] "Three."', voice=recording(3), voice_start=0.5, quote_voice="first")
    assert family.spoke == ["cloned", "second", "first"]


def test_all_unknown_names_are_told_at_the_call(tts, family):
    with pytest.raises(qtts.VoiceError, match=r"no voice 'ann' or 'bob'.*default, first, second\.$"):
        tts.stream("One. " * 99 + "[voice:Ann] Two. [voice:second] Three. [voice:bob] Four. <!-- [voice:cy] -->")
    with pytest.raises(qtts.VoiceError, match="no voice 'ann' or 'bob'"):
        runtime_of(tts).require_voices(["ann", QUOTED, "first", "bob"])
    assert not family.begun
    assert tts.speak("<think>[voice:ann]</think> One.").segments
    assert tts.speak("[voice:ann] One.", raw=True).segments


def test_in_pieces_an_unknown_name_is_told_when_it_is_met(tts):
    stream = tts.stream(iter(["One. [voi", "ce:ann] Two."]))
    with pytest.raises(qtts.VoiceError, match="no voice 'ann'"):
        list(stream)


def test_a_tag_opens_no_file(tts, family, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "memo").write_bytes(recording())
    for text in ("[voice:memo] One.", iter(["[voice:./memo] One."])):
        with pytest.raises(qtts.VoiceError, match="preset or a stored voice"):
            tts.speak(text)
    assert family.encodings == 0
    tts.speak('"One."', quote_voice="memo")
    assert family.spoke == ["cloned"]


def test_a_stored_voice_outranks_a_preset_of_its_name_but_not_the_default(tts, family):
    store.add("First", qtts.Voice.from_recording(recording(1.5)))
    tts.speak("One.", voice="first")
    tts.speak('One. [voice:FIRST] Two. [voice:second] Three. [voice:] "Four."', quote_voice="First")
    assert family.spoke == ["cloned", "first", "cloned", "second", "cloned"]


def test_a_model_that_cannot_take_a_stored_voice_speaks_its_preset_and_says_so_once(caplog):
    store.add("ann", qtts.Voice(np.ones(4, np.float32)))
    with model_of(Scripted(presets=["ann"])) as model:
        assert model.speak("One. [voice:ann] Two.", voice="ann").segments
    assert ["not your stored voice" in message for message in caplog.messages] == [True]


def test_a_stored_voice_that_the_model_cannot_take_is_told_at_the_call():
    store.add("ann", qtts.Voice(np.ones(4, np.float32)))
    with model_of(Scripted()) as model, pytest.raises(qtts.VoiceError, match=r"voice:ann.*cannot take a cloned"):
        model.stream("One. [voice:ann] Two.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quote_voice": "ann"}, "quote_voice. There is no voice or file 'ann'"),
        ({"quote_voice": ["first", "second"]}, "one voice"),
        ({"quote_voice": b"no sound"}, "(?i)audio|recording"),
        ({"quote_voice": "first", "raw": True}, "quote_voice included"),
    ],
)
def test_a_bad_quote_voice_is_told_at_the_call(tts, options, message):
    with pytest.raises(qtts.Error, match=message):
        tts.stream("Nothing is quoted.", **options)


@pytest.mark.parametrize(("size", "preparations"), [(8, 8), (14, 42)])
def test_a_large_cast_encodes_each_recording_once(tts, family, size, preparations):
    voice = tts.clone(recording(1.5), keep_recording=True)
    for number in range(size):  # each is of another model, so it must be encoded again
        store.add(f"v{number}", changed(voice, model_key=f"{number + 1:016}"))
    family.encodings = 0
    tts.speak("".join(f"[voice:v{number}] One. " for number in range(size)) * 3)
    assert (family.encodings, family.prepared) == (size, preparations)


def heard(speech):
    rate = speech.sample_rate
    return [speech.samples[round(each.start * rate) : round(each.end * rate)] for each in speech.segments]


@pytest.mark.parametrize(
    ("family_name", "variant"),
    [("qwen", "0.6B-CustomVoice"), ("qwen", "0.6B-Base"), ("pocket", "english"), ("kyutai", "kyutai-1.6b")],
)
def test_each_family_speaks_a_segment_as_that_voice_would_alone(request, family_name, variant):
    with qtts.load(request.getfixturevalue(f"{family_name}_model")(variant)) as model:
        if model.can_clone:
            words = "Some words." if "transcript" in model.options else None
            for number, name in enumerate(("ann", "bob")):
                store.add(name, model.clone((hum(1.5, 24000, number), 24000), words))
        first, second = ("ann", "bob") if model.can_clone else model.voices[:2]

        def speak(text, **options):
            return heard(model.speak(text, seed=1, max_frames=3, **options))

        own, other = (speak('One.\n\n"Two."', voice=voice) for voice in (first, second))
        assert not np.allclose(own[1], other[1], atol=1e-4)
        for mixed in (
            speak(f'One. [voice:{second}] "Two."', voice=first),
            speak('One. "Two."', voice=first, quote_voice=second),
        ):
            np.testing.assert_allclose(np.concatenate(mixed), np.concatenate([own[0], other[1]]), atol=1e-5)
