"""speech-dispatcher's protocol for output modules: commands come in, and replies, sound and events go out.

The server plays the sound, and tells the program of each mark as the sound before it ends.
"""

import contextlib
import functools
import itertools
import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

import numpy as np

import qtts
from qtts.audio import Samples
from qtts.audio.encoding import to_int16
from qtts.errors import one_line
from qtts.languages import language_code
from qtts.speechd.messages import Passage, letters, read_message
from qtts.speechd.voices import Offer, Voices

log = logging.getLogger("qtts")
_BLOCK_SECONDS = 0.02
_SHORTEST_MESSAGE = 0.02  # seconds from its start to its stop
_BEFORE_PAUSE = 0.1  # seconds of silence
_RESUME_MARK = re.compile(r"__spd_\d+")  # the server puts one after each sentence
_SETTINGS = {
    "SET": ("203 OK RECEIVING SETTINGS", "203 OK SETTINGS RECEIVED"),
    "AUDIO": ("207 OK RECEIVING AUDIO SETTINGS", "203 OK AUDIO INITIALIZED"),
    "LOGLEVEL": ("207 OK RECEIVING LOGLEVEL SETTINGS", "203 OK LOGLEVEL SET"),
}


class _Output:
    """Both threads write here, a whole message at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.lock = file, threading.RLock()

    def send(self, *lines: str | bytes) -> None:
        with self.lock:
            self._file.write(b"".join((line.encode() if isinstance(line, str) else line) + b"\n" for line in lines))
            self._file.flush()


def _mark_event(name: str) -> list[str]:
    return ["700-" + name.replace("\n", " "), "700 INDEX MARK"]


def _audio_event(samples: Samples, rate: int) -> list[str | bytes]:
    escaped = to_int16(samples).tobytes().replace(b"\x7d", b"\x7d\x5d").replace(b"\n", b"\x7d\x2a")
    facts = {"bits": 16, "num_channels": 1, "sample_rate": rate, "num_samples": len(samples), "big_endian": 0}
    return [*(f"705-{name}={value}" for name, value in facts.items()), b"705-AUDIO\0" + escaped, "705 AUDIO"]


class _Utterance:
    """One message. It ends once, and nothing of it is sent afterwards."""

    def __init__(self, output: _Output, voices: Voices) -> None:
        self._output, self._voices = output, voices
        self._rate, self._block = voices.sample_rate, round(voices.sample_rate * _BLOCK_SECONDS)
        self._resume_mark = "__spd_-1"  # the start
        self._stream: qtts.Stream | None = None
        self._has_ended = self._has_sounded = False
        self._may_stop_at = time.monotonic() + _SHORTEST_MESSAGE

    def end(self, event: str) -> None:
        with self._output.lock:
            self._send(*_mark_event(self._resume_mark), event)
            self._has_ended = True
        if self._stream:
            self._stream.cancel()

    def stop(self) -> None:
        """The server drops a stop that comes while it winds up the one before, and then waits for ever."""
        time.sleep(max(0, self._may_stop_at - time.monotonic()))
        self.end("703 STOP")

    def pause(self) -> None:
        """An idle player may pass the last mark before the server has told it to pause there, and then waits for ever.

        So sound comes before each such mark, even if the model has none yet.
        """
        with self._output.lock:
            self._send(*_audio_event(np.zeros(round(_BEFORE_PAUSE * self._rate), np.float32), self._rate))
            self.end("704 PAUSE")

    def speak(self, read: Callable[[], list[Passage]]) -> None:
        with self._beeping_on_failure():
            for passage in read():
                marks = deque(passage.marks)
                if letters(passage.text) and not self._has_ended:
                    with self._beeping_on_failure():
                        self._say(passage, marks)
                self._mark(marks, passage.letter_count)
                self._play(np.zeros(round(passage.pause * self._rate), np.float32))
        self.end("702 END")

    @contextlib.contextmanager
    def _beeping_on_failure(self) -> Iterator[None]:
        """A listener who cannot see must not take a failure for an empty line."""
        try:
            yield
        except Exception as error:
            log.warning("Cannot speak: %s.", one_line(error))
            self._play((0.2 * np.sin(np.linspace(0, 2 * np.pi * 66, self._rate // 5))).astype(np.float32))

    def _say(self, passage: Passage, marks: deque[tuple[int, str]]) -> None:
        offer, self._has_sounded = self._voices.choose(passage.style), False
        try:
            self._say_with(offer, passage, marks)
        except qtts.Error as error:
            if self._has_sounded or offer == self._voices.default:
                raise
            log.warning("%s The default voice speaks instead.", error)
            self._say_with(self._voices.default, passage, marks)

    def _say_with(self, offer: Offer, passage: Passage, marks: deque[tuple[int, str]]) -> None:
        text, at = letters(passage.text), 0
        with self._voices.stream(passage, offer) as self._stream:
            while not self._has_ended and (chunk := next(self._stream, None)):
                sent = 0
                for word in chunk.words:
                    written = letters(word.written)
                    if written and (found := text.find(written, at)) >= 0:
                        start = max(sent, round((word.start - chunk.start) * chunk.sample_rate))
                        self._play(chunk.samples[sent:start])
                        sent, at = start, found + len(written)
                        self._mark(marks, found)
                self._play(chunk.samples[sent:])

    def _mark(self, marks: deque[tuple[int, str]], reached: int) -> None:
        while marks and marks[0][0] <= reached:
            _, name = marks.popleft()
            if _RESUME_MARK.fullmatch(name):
                self._resume_mark = name
            else:
                self._send(*_mark_event(name))

    def _play(self, samples: Samples) -> None:
        """The server pauses only at a mark of its own, and resumes from that. So the latest is repeated all along."""
        for start in range(0, len(samples), self._block):
            self._has_sounded = True
            self._send(*_audio_event(samples[start : start + self._block], self._rate), *_mark_event(self._resume_mark))
            if self._has_ended:
                return

    def _send(self, *lines: str | bytes) -> None:
        with self._output.lock:
            if not self._has_ended:
                self._output.send(*lines)


def _voice_list(voices: Voices) -> list[str]:
    offers = voices.refresh().items()
    rows = [f"200-{name}\t{language_code(each)}\tnone" for name, offer in offers for each in offer.languages or ["und"]]
    return [*rows, "200 OK VOICE LIST SENT"]


def _body(lines: Iterator[str]) -> list[str]:
    return [line.removeprefix(".") for line in itertools.takewhile(lambda line: line != ".", lines)]


def _as_first_sent(text: str, paused: str) -> str:
    """Resuming from the very start, the server takes its own opening tag for text, and would have it said."""
    is_resumed = paused.startswith("<speak>") and letters(text).endswith(letters(paused.removeprefix("<speak>")))
    return paused if is_resumed else text


def serve(commands: BinaryIO, replies: BinaryIO, make_voices: Callable[[], Voices]) -> None:
    """Answer speech-dispatcher until QUIT or the end of the commands."""
    output = _Output(replies)
    lines = (line.decode(errors="replace").removesuffix("\n") for line in commands)
    if next(lines, None) != "INIT":
        raise qtts.OptionError("speech-dispatcher runs this command itself. To set that up, add --install.")
    try:
        voices = make_voices()
        voices.refresh()
    except qtts.Error as error:  # the server then speaks through another module
        output.send(f"399-{error}", "399 ERR CANT INIT MODULE")
        raise
    output.send("299-qtts is ready.", "299 OK LOADED SUCCESSFULLY")
    settings: dict[str, str] = {}
    utterance, text, paused = None, "", ""
    with ThreadPoolExecutor(1, "qtts-speechd") as speaker:
        try:
            for command in lines:
                if command in ("SPEAK", "CHAR", "KEY", "SOUND_ICON"):
                    output.send("202 OK RECEIVING MESSAGE")
                    text, paused = _as_first_sent("\n".join(_body(lines)), paused), ""
                    output.send("200 OK SPEAKING", "701 BEGIN")
                    utterance = _Utterance(output, voices)
                    speaker.submit(utterance.speak, functools.partial(read_message, command, text, settings))
                elif command == "STOP":
                    paused = ""
                    if utterance:
                        utterance.stop()
                elif command == "PAUSE":
                    paused = text
                    if utterance:
                        utterance.pause()
                elif command in _SETTINGS:
                    output.send(_SETTINGS[command][0])
                    given = dict(line.partition("=")[::2] for line in _body(lines))
                    settings = {name: value for name, value in (settings | given).items() if value != "NULL"}
                    is_possible = given.get("audio_output_method", "server") == "server"
                    output.send(_SETTINGS[command][1] if is_possible else "303 ERROR INVALID PARAMETER OR VALUE")
                elif command == "LIST VOICES":  # refused one with a filter, the server asks again for all
                    output.send(*_voice_list(voices))
                elif command.startswith("DEBUG"):
                    output.send("200 OK DEBUGGING")
                elif command == "QUIT":
                    return output.send("210 OK QUIT")
                else:
                    output.send("300 ERR UNKNOWN COMMAND")
        finally:
            if utterance:
                utterance.end("703 STOP")
