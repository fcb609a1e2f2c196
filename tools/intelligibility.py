"""How many of a model's words Whisper gets wrong: `python -m qtts.tools.intelligibility`."""

import argparse
import json
import logging
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr

import qtts
from qtts.errors import Error, ModelError
from qtts.models import catalogue
from qtts.speech import Samples
from qtts.terminal import Parser, add_load_flags, load_options, run, warn_if_cut
from qtts.tools.bench.peers import Peer

log = logging.getLogger("qtts")
WHISPER, SEED = "openai/whisper-base", 1
# No numbers or names, which can be spelt in several ways, and no two alike, which Whisper would pass over.
SENTENCES = (
    "The morning train was late again, so we walked along the river.",
    "Please leave the keys under the blue pot beside the kitchen door.",
    "Have you ever seen so many birds in such a small garden?",
    "My brother makes fresh bread before the rest of us are awake.",
    "A sudden storm forced the fishing boats back to the shore.",
    "She opened the letter, read it twice, and began to laugh.",
    "Turn left at the library and keep going until you reach the bridge.",
    "Nobody could explain why the old clock had started running backwards.",
    "What would you like to drink with your dinner this evening?",
    "The doctor said that a little exercise would help him sleep.",
    "Children usually learn a new language faster than their parents do.",
    "Thank you for waiting, your order will be ready very soon.",
)
_RATE = 16_000
_LONGEST, _SEARCHED, _WINDOW = 25 * _RATE, 10 * _RATE, _RATE // 5
_LISTENER = Peer("Whisper", "transformers[torch]==4.57.3", "QTTS_ORACLE_PYTHON", lambda *_: {}, note="")


def _clips(path: Path) -> Iterator[Samples]:
    """Whisper hears 30 s at a time, and drops words at its own cuts, so cut where it is quietest."""
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    samples = soxr.resample(samples.mean(axis=1), rate, _RATE)
    while len(samples) > _LONGEST:
        energy = np.cumsum(samples[_LONGEST - _SEARCHED : _LONGEST].astype(np.float64) ** 2)
        cut = _LONGEST - _SEARCHED + int(np.argmin(energy[_WINDOW:] - energy[:-_WINDOW])) + _WINDOW // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def transcribe(paths: Sequence[Path]) -> list[str]:
    """What is said in each English file, of any length. Give all the files at once: each call loads the model."""
    python, worker = _LISTENER.python(), Path(__file__).with_name("intelligibility_worker.py")
    files = [list(_clips(path)) for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(packed := Path(scratch, "clips.npz"), *(clip for clips in files for clip in clips))
        command = [python, "-P", str(worker), WHISPER, str(_RATE), str(packed)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        reason = " ".join(done.stderr.split())[-300:]
        raise Error(f"Whisper failed: {reason} Check that {python} has torch and transformers, and can get {WHISPER}.")
    heard = iter(json.loads(done.stdout.splitlines()[-1]))
    return [" ".join(next(heard) for _ in clips).strip() for clips in files]


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("['’]", "", text.lower()))


def word_errors(expected: str, heard: str) -> int:
    """Words changed, dropped or added. Case and punctuation do not count."""
    got = words(heard)
    row = list(range(len(got) + 1))
    for index, word in enumerate(words(expected), 1):
        above, row = row, [index]
        for place, other in enumerate(got):
            row.append(min(above[place] + (word != other), above[place + 1] + 1, row[-1] + 1))
    return row[-1]


def word_error_rate(expected: str, heard: str) -> float:
    return word_errors(expected, heard) / len(words(expected))


def _speak(arguments: argparse.Namespace, folder: Path) -> list[Path]:
    paths = [folder / f"{index}.wav" for index in range(len(SENTENCES))]
    with qtts.load(arguments.model, **load_options(arguments)) as model:
        if model.languages and "english" not in model.languages:
            raise ModelError(f"The sentences are English, which {arguments.model} does not speak. Use another model.")
        log.info("Speaking %d sentences.", len(SENTENCES))
        for speech, path in zip(model.speak_batch(SENTENCES, seed=SEED, voice=arguments.voice), paths, strict=True):
            speech.save(path)
            for segment in speech.segments:
                warn_if_cut(segment)
    return paths


def _measure(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        paths = _speak(arguments, Path(scratch))
        log.info("Transcribing them with %s.", WHISPER)
        heard = transcribe(paths)
    errors = list(map(word_errors, SENTENCES, heard))
    for said, got, count in zip(SENTENCES, heard, errors, strict=True):
        if count:
            print(f"Said:  {said}\nHeard: {got}\n")
    wrong, total = sum(errors), sum(len(words(said)) for said in SENTENCES)
    print(f"{arguments.model}: word error rate {wrong / total:.1%} ({wrong} in {total} words), by {WHISPER}")


def _parser() -> argparse.ArgumentParser:
    summary = "Speak fixed English sentences, and count the words that Whisper gets wrong."
    parser = Parser(prog="python -m qtts.tools.intelligibility", description=summary)
    parser.add_argument("-m", "--model", default=catalogue.default_name(), help="a name or path (default: %(default)s)")
    parser.add_argument("--voice", help="as for qtts speak (default: the model's)")
    add_load_flags(parser)
    parser.set_defaults(run=_measure)
    return parser


if __name__ == "__main__":
    sys.exit(run(_parser, None))
