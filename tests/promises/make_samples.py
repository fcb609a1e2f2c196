"""Stores a sample of each of our formats: `PYTHONPATH=tests python tests/promises/make_samples.py NEW.tar.xz`.

An archive is never made again. When a format changes, add another beside it, and the tests open both.
The weights are generated, and each tensor repeats a short run of values so that it compresses. They make noise.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest

import qtts
from qtts.books.work.spool import Spool
from qtts.cli import main
from qtts.cli.models import pull
from qtts.store import catalogue
from qtts.tools.generated import convert_checkpoint, kyutai, pocket, qwen3, tensors
from support.hub import serving
from support.kyutai import LARGE, SMALL, tiny
from support.pocket import tiny_settings
from support.recordings import hum

COMPILED = Path(__file__).absolute().parents[2] / ".pytest_cache" / "qtts" / "kernels"
QWEN, PERIOD = "qwen3-0.6b-base", 251
LOAD = {"kv_cache": "f32"}
SPEECH = {"text": "Hello there, old friend.", "temperature": 0, "seed": 1, "max_frames": 3, "raw": True}
VOICES = {
    QWEN: [None, "qwen.voice"],
    "pocket": [None, "pocket.voice", "recording.voice"],
    "kyutai-large": [None, "kyutai-large.voice"],
    "kyutai-small": [None, "kyutai-small.voice"],
}
BOOK = [f"This is line {number} of a book that was interrupted." for number in range(1, 5)]
BOOK_COMMAND = f"speak -f book.txt -o book.wav -m {QWEN} --voice qwen.voice --max-frames 2 --temperature 0"
BOOK_COMMAND += " --kv-cache f32 --subtitles book.srt"


def shrink(patch):
    slabs = tensors._slabs

    def repeating(name, noise, kind, seed):
        yield np.resize(next(slabs(name, noise, kind, seed)).ravel()[:PERIOD], noise.shape)

    patch.setattr(tensors, "_slabs", repeating)
    patch.setattr(tensors, "_LEVELS", 16)
    patch.setattr(pocket, "_PRESET_POSITIONS", 4)
    patch.setattr(kyutai, "_VOICE_FRAMES", 4)


def make_models(patch, sources):
    entry = catalogue.entries()[QWEN]
    qwen3.write_checkpoint(sources / QWEN, "0.6B-Base")
    with serving(patch) as hub:
        hub.publish(entry.repository, entry.revision, sources / QWEN)
        pull(QWEN, "f32", vocoder="int8").rename(QWEN)
    config = pocket.write_checkpoint(sources / "pocket", tiny_settings())
    convert_checkpoint("pocket", config.parent, Path("pocket"), "f32", config.name)
    for folder, name in (("kyutai-large", LARGE), ("kyutai-small", SMALL)):
        kyutai.write_checkpoint(sources / folder, *tiny(name))
        convert_checkpoint("kyutai", sources / folder, Path(folder), "f32")


def make_voices(sources):
    sound = hum(1.2, 8000), 8000
    qtts.Voice.from_recording(sound).save("recording.voice")
    with qtts.load(Path(QWEN)) as model:
        model.clone(sound, "A short hum.", keep_recording=True).save("qwen.voice")
    for name in ("pocket", "kyutai-small"):
        with qtts.load(Path(name)) as model:
            model.clone(sound).save(f"{name}.voice")
    qtts.Voice.load(next((sources / "kyutai-large" / "voices").glob("marius*"))).save("kyutai-large.voice")


def record_speech():
    for name, voices in VOICES.items():
        with qtts.load(Path(name), **LOAD) as model:
            for voice in voices:
                model.speak(**SPEECH, voice=voice).save(f"{name}+{voice}.wav")


def make_book(patch):
    add_segment = Spool.add_segment

    def add_two(spool, *arguments):
        if spool.done == 2:
            raise KeyboardInterrupt
        return add_segment(spool, *arguments)

    arguments = BOOK_COMMAND.replace(QWEN, f"./{QWEN}").split()
    Path("book.txt").write_text("\n\n".join(BOOK))
    Path("book.wav.resume").touch()  # a text this short gets none otherwise
    assert main(arguments) == 0
    Path("book.wav").rename("whole-book.wav")
    Path("book.srt").rename("whole-book.srt")
    Path("book.wav.resume").touch()
    patch.setattr(Spool, "add_segment", add_two)
    assert main(arguments) == 130


def pack(paths, archive):
    with tarfile.open(archive, "x:xz") as packed:
        for path in sorted(filter(Path.is_file, paths)):
            entry = tarfile.TarInfo(path.as_posix())  # with no owner or time
            entry.size = path.stat().st_size
            with path.open("rb") as file:
                packed.addfile(entry, file)


def make(archive):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        samples, sources = Path(scratch, "samples"), Path(scratch, "sources")
        samples.mkdir()
        patch.chdir(samples)
        patch.setenv("QTTS_HOME", str(Path(scratch, "home")))
        Path(scratch, "home", "cache").mkdir(parents=True)
        if COMPILED.is_dir():
            Path(scratch, "home", "cache", "kernels").symlink_to(COMPILED, target_is_directory=True)
        shrink(patch)
        make_models(patch, sources)
        make_voices(sources)
        record_speech()
        make_book(patch)
        cases = {"installed": QWEN, "load": LOAD, "speech": SPEECH, "voices": VOICES, "book": BOOK_COMMAND}
        Path("cases.json").write_text(json.dumps(cases, indent=2))
        pack(Path().rglob("*"), archive)


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute())
