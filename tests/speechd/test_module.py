"""The module, driven over pipes as speech-dispatcher drives it."""

import contextlib
import io
import os
import re
import shutil
import threading
import unicodedata
from types import SimpleNamespace

import numpy as np
import pytest

import qtts
from qtts.models.install import install_as
from qtts.models.locate import locate
from qtts.options import LoadOptions
from qtts.speechd import module
from qtts.speechd.messages import Style
from qtts.speechd.module import serve
from qtts.speechd.voices import Voices
from qtts.text.plan import TextRules
from qtts.voices import store
from support.hub import empty_home
from support.memos import talk, write_encoded
from support.piper import level_of, write_voice
from support.scripted import FRAME, Scripted, ScriptedDecoder

RATE = 16000


class Server:
    def __init__(self, commands, replies):
        self.commands, self.replies = commands, replies

    def send(self, *lines):
        self.commands.write("".join(f"{line}\n" for line in lines).encode())

    def read(self):
        """One message, as its code and the lines before its last."""
        lines = []
        while (line := self.replies.readline())[3:4] == b"-":
            lines.append(line[4:-1])
        return int(line[:3]), lines

    def begin(self, text, command="SPEAK", **settings):
        self.send("SET", *(f"{name}={value}" for name, value in settings.items()), ".", command, text, ".")
        assert [self.read()[0] for _ in range(5)] == [203, 203, 202, 200, 701]

    def hear(self, until=lambda heard: False):
        """Each mark comes with the number of samples before it."""
        heard = SimpleNamespace(samples=np.zeros(0), marks=[], end=None)
        while not (heard.end or until(heard)):
            code, lines = self.read()
            if code == 705:
                data = re.sub(rb"(?s)\x7d(.)", lambda found: bytes([found[1][0] ^ 32]), lines[-1][len("AUDIO\0") :])
                assert b"num_samples=%d" % (len(data) / 2) in lines
                heard.samples = np.append(heard.samples, np.frombuffer(data, "<i2") / 32767)
            elif code == 700:
                heard.marks.append((lines[0].decode(), len(heard.samples)))
            else:
                heard.end = code
        return heard

    def say(self, text, command="SPEAK", **settings):
        self.begin(text, command, **settings)
        heard = self.hear()
        assert heard.end == 702
        return heard


@contextlib.contextmanager
def running(model, **options):
    (its_in, our_out), (our_in, its_out) = os.pipe(), os.pipe()

    def run():
        with os.fdopen(its_in, "rb") as commands, os.fdopen(its_out, "wb") as replies:
            serve(commands, replies, lambda: Voices(model, options, {}))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    with os.fdopen(our_out, "wb", buffering=0) as commands, os.fdopen(our_in, "rb") as replies:
        server = Server(commands, replies)
        server.send("INIT", "AUDIO", "audio_output_method=server", ".", "LOGLEVEL", "log_level=3", ".")
        assert [server.read()[0] for _ in range(5)] == [299, 207, 203, 207, 203]
        yield server
        server.send("STOP", "QUIT")
        assert server.read()[0] == 210
    thread.join()


@pytest.fixture
def home(monkeypatch, tmp_path, qtts_home):
    empty_home(monkeypatch, tmp_path / "home", qtts_home)


@pytest.fixture
def family(home, monkeypatch):
    family = Scripted(sample_rate=RATE)
    with qtts.Model(family, LoadOptions.parse({"threads": 2}), TextRules()) as model:
        monkeypatch.setattr(qtts, "load", lambda path: model)
        yield family


@pytest.fixture
def server(family, tmp_path):
    with running(str(tmp_path)) as server:
        yield server


def test_every_sample_arrives_as_it_was_made(server, monkeypatch):
    awkward = np.resize(np.frombuffer(b"\n\n\x7d\n\x7d\x5d\x7d\x2a\0\n.\n", "<i2"), FRAME) / 32767
    monkeypatch.setattr(ScriptedDecoder, "decode", lambda _, frames: np.tile(awkward, len(frames)).astype(np.float32))
    np.testing.assert_array_equal(server.say("<speak>say9</speak>").samples, np.tile(awkward, 9))


def test_a_line_that_starts_with_a_dot_does_not_end_the_message(server, family):
    server.say("<speak>one\n..\n..two</speak>")
    assert "two" in family.begun[-1]
    server.say("..", "CHAR")
    assert family.begun[-1] == "full stop"


def test_marks_come_where_their_words_start(server, monkeypatch):
    """Even after text that clean-up changes."""
    chunks, following = [], qtts.Stream.__next__
    monkeypatch.setattr(qtts.Stream, "__next__", lambda stream: chunks.append(following(stream)) or chunks[-1])
    heard = server.say(
        '<speak><mark name="first"/>https://example.com/long/path <mark name="a&amp;b"/>say280<mark name="c"/>'
        '<break time="1s"/>say5<mark name="last"/></speak>'
    )
    (start,) = (round(word.start * RATE) for chunk in chunks for word in chunk.words if word.text == "say280")
    marks = [mark for mark in heard.marks if not mark[0].startswith("__spd_")]
    assert marks == [("first", 0), ("a&b", start), ("c", 282 * FRAME), ("last", 287 * FRAME + RATE)]


def test_rate_pitch_and_volume(family, tmp_path, monkeypatch):
    tone = 0.2 * np.sin(2 * np.pi * 400 * np.arange(FRAME, dtype=np.float32) / RATE)
    monkeypatch.setattr(ScriptedDecoder, "decode", lambda _, frames: np.tile(tone, len(frames)))

    def measured(**settings):
        samples = server.say("<speak>say240</speak>", **{"rate": 0, "pitch": 0, "volume": 100} | settings).samples
        hertz = np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)
        return len(samples) / RATE, hertz, np.percentile(samples, 99)

    with running(str(tmp_path), speed=1.2) as server:
        assert measured() == pytest.approx((1, 400, 0.2), rel=0.05)
        assert measured(rate=100) == pytest.approx((1 / 3, 400, 0.2), rel=0.05)
        assert measured(pitch=100) == pytest.approx((1, 600, 0.2), rel=0.05)
        assert measured(volume=0) == pytest.approx((1, 400, 0.1), rel=0.05)
        assert measured(rate=100, pitch=-100)[0] == pytest.approx(0.45, rel=0.05)  # the library's highest speed


def test_a_stop_is_answered_while_the_model_is_busy(server, family):
    family.may_step.clear()
    server.begin("<speak>forever</speak>")
    server.send("STOP", "STOP")
    heard = server.hear()
    assert (heard.end, len(heard.samples)) == (703, 0)
    family.may_step.set()
    assert len(server.say("<speak>say3</speak>").samples) == 3 * FRAME


def test_a_stop_right_after_the_start_leaves_the_server_a_moment(server, family, monkeypatch):
    """Still busy with the stop before, as in a quick run of keys, it would never speak again."""
    waits = []
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: 0, sleep=waits.append))
    family.may_step.clear()
    server.begin("a", "CHAR")
    server.send("STOP")
    assert server.hear().end == 703 and 0 < sum(waits) < 0.05
    family.may_step.set()


def test_sound_comes_before_every_mark_at_which_the_server_may_pause(server, family):
    """If its player is idle at that mark, the server may never speak again."""
    family.may_step.clear()
    server.begin("<speak>forever</speak>")
    server.send("PAUSE")
    heard = server.hear()
    assert (heard.end, heard.marks) == (704, [("__spd_-1", len(heard.samples))])
    assert len(heard.samples) and not heard.samples.any()
    family.may_step.set()
    assert all(place for _, place in server.say("<speak>say3</speak>").marks)


def test_the_server_can_pause_anywhere_and_resume_with_that_sentence(server):
    server.begin('<speak>say50.<mark name="__spd_0"/> Then say5.<break time="600s"/><mark name="__spd_1"/></speak>')
    heard = server.hear(until=lambda heard: len(heard.samples) > RATE)
    assert np.diff([place for _, place in heard.marks]).max() <= 0.02 * RATE
    assert [name for name, place in heard.marks if place < 50 * FRAME][-1] == "__spd_-1"
    server.send("PAUSE")
    heard = server.hear()
    assert (heard.end, heard.marks[-1][0]) == (704, "__spd_0")


def test_resuming_in_the_first_sentence_adds_no_word(server, family):
    for times in range(3):
        server.begin(f'<speak>{" speak " * times}say9<break time="600s"/></speak>')
        server.hear(until=lambda heard: len(heard.samples))
        assert family.begun[-1] == "say9"
        server.send("PAUSE")
        assert server.hear().end == 704
    server.say("<speak>I speak say3</speak>")
    assert family.begun[-1] == "I speak say3"


@pytest.mark.parametrize(("text", "settings"), [("fail", {}), ("garble", {}), ("crash", {}), ("say", {"rate": "x"})])
def test_a_failure_is_heard_and_the_next_message_is_spoken(server, caplog, text, settings):
    samples = server.say(f"<speak>{text}</speak>", **settings).samples
    assert samples.min() < -0.1 and "Cannot speak" in caplog.text  # the scripted model's own are above 0
    assert len(server.say("<speak>say3</speak>", rate=0).samples) == 3 * FRAME


def test_voices_are_listed_and_chosen_by_name_or_language(home, tmp_path):
    pytest.importorskip("piper")
    install_as(str(write_voice(tmp_path, "en_US-pair-low", ["ann", "bob"])), "english")
    install_as(str(write_voice(tmp_path, "de_DE-four-low", ["ann", "x", "udo"], language="German")), "german")

    def speaker(text="Hello", language="en-US", voice="NULL"):
        level = np.median(server.say(f"<speak>{text}</speak>", language=language, synthesis_voice=voice).samples)
        return [level_of(number) for number in range(3)].index(pytest.approx(level * level_of(1) / bob, rel=0.01))

    with running(None, voice="bob") as server:
        server.send("LIST VOICES de", "LIST VOICES")
        assert server.read()[0] == 300
        rows = [row.decode().removesuffix("\tnone") for row in server.read()[1]]
        assert rows == ["default\ten", "ann\ten", "bob\ten", "german/ann\tde", "x\tde", "udo\tde"]
        bob = np.median(server.say("<speak>Hello</speak>", synthesis_voice="bob").samples)
        assert [speaker(), speaker(language="de"), speaker(language="fr"), speaker(language="c")] == [1, 0, 1, 1]
        assert [speaker(voice="Udo"), speaker(voice="gone"), speaker('<s xml:lang="de">Hallo</s>')] == [2, 1, 0]


@pytest.mark.parametrize("typed", ["Mum's take 1.5", "Zoë"])
def test_a_stored_voice_goes_by_its_name_as_it_was_typed(home, pocket_model, tmp_path, typed):
    install_as(str(pocket_model()), "small")
    store.add(typed, qtts.Voice.from_recording(write_encoded(tmp_path, "16.wav", talk(0.3, 1.2, 0.3))))
    voices = Voices("small", {"max_frames": 2}, {})
    assert typed in voices.refresh()
    for sent in (typed, typed.lower(), unicodedata.normalize("NFD", typed).replace("'", "’")):
        assert voices.choose(Style(sent)).voice == typed


def test_the_default_speaks_for_a_model_that_was_removed(home, tmp_path, caplog):
    pytest.importorskip("piper")
    for name in ("kept", "removed"):
        install_as(str(write_voice(tmp_path, f"en_US-{name}-low")), name)
    with running("kept") as server:
        shutil.rmtree(locate("removed"))
        samples = server.say("<speak>Hello</speak>", synthesis_voice="removed").samples
        assert "The default voice speaks instead" in caplog.text
        np.testing.assert_array_equal(samples, server.say("<speak>Hello</speak>", synthesis_voice="NULL").samples)


@pytest.mark.parametrize("model", [None, "piper-ljspeech"])
def test_with_no_model_it_fetches_none_and_lets_another_module_speak(home, model):
    replies = io.BytesIO()
    with pytest.raises(qtts.ModelError):
        serve(io.BytesIO(b"INIT\n"), replies, lambda: Voices(model, {}, {}))
    assert re.fullmatch(rb"399-\S+ is not installed. Run: qtts pull \S+\n399 .*\n", replies.getvalue())
