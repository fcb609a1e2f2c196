"""Playing on a stand-in for a sound device, and streams at the caller's sample rate."""

import asyncio
import sys
import threading

import numpy as np
import pytest
import soxr

import qtts
from qtts.audio import playback
from qtts.audio.encoding import Resampler
from support.loudspeaker import AlsaOutput, PortAudioError, plug_in
from support.scripted import scripted_model

TONE = (0.5 * np.sin(2 * np.pi * 300 * np.arange(24000) / 24000)).astype(np.float32)


@pytest.fixture
def device(monkeypatch):
    return plug_in(monkeypatch)


@pytest.fixture(scope="module")
def tts(qwen_model):
    with qtts.load(qwen_model()) as model:
        yield model


def test_speech_and_both_streams_play_the_same(tts, device):
    options = {"max_frames": 4, "seed": 1}
    speech = tts.speak("Hello.", **options)
    plays = (
        speech.play,
        tts.stream("Hello.", **options).play,
        lambda: asyncio.run(tts.astream("Hello.", **options).play()),
    )
    for play in plays:
        play()
        np.testing.assert_allclose(np.concatenate(device.opened.heard), speech.samples, atol=1e-4)
        assert device.opened.calls[-2:] == ["stop", "close"]
        del device.opened


def test_cancelling_stops_the_sound_within_a_chunk(tts, device, monkeypatch):
    stream, heard = tts.stream("Hello.", max_frames=12, live=False, retries=0), []
    monkeypatch.setattr(device, "write", lambda self, samples: (heard.append(samples), stream.cancel()))
    stream.play()
    assert len(heard) == 1 and stream.timings


def test_cancelling_the_task_stops_the_sound(tts, device, monkeypatch):
    playing, resume, heard = threading.Event(), threading.Event(), []
    monkeypatch.setattr(device, "write", lambda self, samples: (heard.append(samples), playing.set(), resume.wait(20)))

    async def interrupt():
        task = asyncio.create_task(tts.astream("Hello.", max_frames=12).play())
        await asyncio.to_thread(playing.wait, 20)
        task.cancel()
        await asyncio.wait([task])
        resume.set()

    asyncio.run(interrupt())
    assert len(heard) == 1 and device.opened.calls[-1] == "close"


def test_a_stream_that_cannot_play_stops(tts, monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    stream = tts.stream("Hello.", max_frames=2)
    with pytest.raises(qtts.MissingExtraError, match="play"):
        stream.play()
    assert stream.timings


def test_a_named_device_gets_its_own_rate(device):
    qtts.Speech(TONE, 24000, [], 0, qtts.Timings()).play(device="USB")
    assert (device.opened.device, device.opened.rate) == ("USB", 48000)
    np.testing.assert_allclose(np.concatenate(device.opened.heard), soxr.resample(TONE, 24000, 48000), atol=1e-5)
    assert device.opened.calls[-2:] == ["stop", "close"]


def test_a_device_that_is_missing_is_named(device, monkeypatch):
    def no_device(device=None, kind=None):
        if kind:
            raise PortAudioError("Error querying device -1")
        return []

    speech = qtts.Speech(TONE, 24000, [], 0, qtts.Timings())
    with pytest.raises(qtts.OutputError, match=r"'HDMI'.*: 0 'Speakers', 1 'USB'\. "):
        speech.play(device="HDMI")
    monkeypatch.setattr(sys.modules["sounddevice"], "query_devices", no_device)
    with pytest.raises(qtts.OutputError, match=r"-o speech\.wav"):
        speech.play()


@pytest.mark.parametrize(
    ("error", "remedy"),
    [("OSError('PortAudio library not found')", "libportaudio2"), ("Exception('No server', -9999)", "sound server")],
)
def test_a_failure_to_start_portaudio_has_a_remedy(tmp_path, monkeypatch, error, remedy):
    (tmp_path / "sounddevice.py").write_text(f"raise {error}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(qtts.OutputError, match=remedy):
        qtts.Speech(TONE, 24000, [], 0, qtts.Timings()).play()


@pytest.mark.parametrize("wait", [0, 0.07, 0.19, 0.23, 5])
@pytest.mark.parametrize("seconds", [0.01, 0.08, 1])
def test_alsa_plays_all_and_is_never_written_to_when_dry(monkeypatch, seconds, wait):
    device, told = plug_in(monkeypatch, AlsaOutput), []
    sentence = TONE[: round(seconds * 24000)] + 1
    with playback.speaker(24000, on_heard=told.append) as write:
        for _ in range(3):
            write(sentence, last=True)
            device.now += wait
    np.testing.assert_array_equal(np.trim_zeros(np.concatenate(device.opened.heard)), np.tile(sentence, 3))
    assert device.opened.underruns == 0 and told[-1] == pytest.approx(3 * seconds)


def test_alsa_starts_at_once_and_plays_on_when_chunks_come_late(monkeypatch):
    device, told = plug_in(monkeypatch, AlsaOutput), []
    with playback.speaker(24000, on_heard=lambda seconds: told.append(device.now - seconds)) as write:
        for chunk, wait in ((TONE[:1920], 0.07), (TONE, 0.15), (TONE, 0)):
            write(chunk)
            device.now += wait
        assert device.opened.began == 0
        assert told == pytest.approx([0] * len(told), abs=0.025)


@pytest.fixture
def scripted():
    with scripted_model()[0] as model:
        yield model


WORDS = "Say5 say5 say5 say5."


@pytest.mark.parametrize("kind", ["speech", "stream"])
def test_a_word_is_told_when_it_leaves_the_device(scripted, device, kind):
    device.latency, told = 0.5, []
    source = scripted.speak(WORDS) if kind == "speech" else scripted.stream(WORDS, live=False)
    source.play(on_word=lambda word: told.append((word, device.now)))
    assert [word.text for word, _ in told] == WORDS.split()
    assert [now - word.start for word, now in told] == pytest.approx([0.5] * 4, abs=0.05)


def test_what_was_heard_leaves_out_what_the_device_still_held(scripted, device):
    device.latency, stream = 0.5, scripted.stream(WORDS, live=False)
    heard = stream.play(on_word=lambda word: len(stream.heard.words) == 2 and stream.cancel())
    assert heard == stream.heard and heard.text == "Say5 say5"
    assert heard.seconds == pytest.approx(heard.words[-1].start, abs=0.05)
    assert sum(map(len, device.opened.heard)) / 24000 == pytest.approx(heard.seconds + 0.5, abs=0.05)
    assert "stop" not in device.opened.calls


def test_an_asynchronous_callback_runs_on_the_loop(scripted, device):
    told = []

    async def on_word(word):
        told.append((word.text, threading.current_thread()))

    heard = asyncio.run(scripted.astream(WORDS).play(on_word=on_word))
    assert told == [(word, threading.current_thread()) for word in WORDS.split()]
    assert (heard.text, heard.seconds) == (WORDS, pytest.approx(1.6))


@pytest.mark.parametrize("text", ["I paid $5.", "你好，世界。"])
def test_heard_text_is_as_it_was_written(tts, device, text):
    assert tts.stream(text, max_frames=4, spell_numbers=True).play().text == text


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_every_call_resamples_as_if_in_one_piece(tts, rate):
    text, options = "Hello. [pause:0.1] Again.", {"max_frames": 4, "seed": 1, "retries": 0}
    expected = soxr.resample(tts.speak(text, **options).samples, tts.sample_rate, rate)
    options["sample_rate"] = rate

    async def listen():
        return [chunk async for chunk in tts.astream(text, **options)]

    for chunks in (list(tts.stream(text, **options)), asyncio.run(listen())):
        np.testing.assert_allclose(np.concatenate([chunk.samples for chunk in chunks]), expected, atol=1e-4)
        sizes = [len(chunk.samples) for chunk in chunks]
        assert [chunk.start * rate for chunk in chunks] == pytest.approx(np.cumsum([0, *sizes[:-1]]))
        assert {chunk.sample_rate for chunk in chunks} == {rate} and chunks[-1].segment
    for speech in (tts.speak(text, **options), *tts.speak_batch([text], **options)):
        np.testing.assert_allclose(speech.samples, expected, atol=1e-4)
        assert speech.sample_rate == rate


def test_the_end_of_a_sentence_is_not_kept_while_text_is_awaited(scripted):
    go_on = threading.Event()

    def pieces():
        yield from ("Say5.", qtts.FLUSH)
        go_on.wait(20)

    with scripted.stream(pieces(), sample_rate=8000) as stream:
        last = next(chunk for chunk in stream if chunk.segment)
    go_on.set()
    assert round(last.start * 8000) + len(last.samples) == 3200


@pytest.mark.parametrize("cut", [1, 7001, 11025])
def test_audio_after_a_flush_stays_in_step(cut):
    resample, expected = Resampler(22050, 16000), soxr.resample(TONE, 22050, 16000)
    found = np.concatenate([resample(TONE[:cut], last=True), resample(TONE[cut:], last=True)])
    assert len(found) == len(expected)
    np.testing.assert_allclose(found[cut * 320 // 441 + 100 :], expected[cut * 320 // 441 + 100 :], atol=1e-4)


def test_a_chunk_gives_its_bytes():
    chunk = qtts.Chunk(np.array([0, 1, -2], np.float32), 8000, 0, 0, [], None)
    assert chunk.to_bytes() == b"\x00\x00\xff\x7f\x01\x80"


@pytest.mark.parametrize("rate", [0, 16, "16k"])
def test_a_wrong_rate_is_refused(scripted, rate):
    with pytest.raises(qtts.OptionError, match="sample_rate"):
        scripted.stream("Say5.", sample_rate=rate)
