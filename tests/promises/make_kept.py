"""Stores a home with a kept book: `PYTHONPATH=tests python tests/promises/make_kept.py NEW.tar.xz`.

It has a model that was installed under a name of its own, a voice whose name is kept as typed, and a book that was
written as a folder, with its work file. An archive is never made again. The weights are generated, and make noise.
"""

import sys
import tempfile
from pathlib import Path

import pytest
import soundfile
from make_samples import COMPILED, pack, shrink

from qtts.cli import main
from qtts.tools.generated import convert_checkpoint, pocket
from support.pocket import tiny_settings
from support.recordings import hum

BOOK = "# One\n\nAnna came down to the harbour.\n\n# Two\n\n[voice:Mum's Voice] Ben had gone home by then.\n"
COMMAND = "speak -f book.md -m mine -o book/ --chapter-format wav --max-frames 2 --kv-cache f32 --keep-work"


def make(archive):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        kept, sources = Path(scratch, "kept"), Path(scratch, "sources")
        (kept / "home" / "cache").mkdir(parents=True)
        if COMPILED.is_dir():
            (kept / "home" / "cache" / "kernels").symlink_to(COMPILED, target_is_directory=True)
        patch.chdir(kept)
        patch.setenv("QTTS_HOME", str(kept / "home"))
        shrink(patch)
        config = pocket.write_checkpoint(sources / "pocket", tiny_settings())
        convert_checkpoint("pocket", config.parent, sources / "model", "f32", config.name)
        soundfile.write(sources / "mum.wav", hum(1.2, 8000), 8000)
        Path("book.md").write_text(BOOK, "utf-8")
        Path("command.txt").write_text(COMMAND, "utf-8")
        assert main(["pull", str(sources / "model"), "--as", "mine"]) == 0
        assert main(["voice", "add", "Mum's Voice", str(sources / "mum.wav")]) == 0
        assert main(COMMAND.split()) == 0
        assert main([*COMMAND.split(), "--retake", "1@0"]) == 0
        pack([path for path in Path().rglob("*") if "cache" not in path.parts and path.suffix != ".lock"], archive)


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute())
