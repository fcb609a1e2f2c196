"""Stores interrupted books: `python -P tests/promises/make_books.py NEW.tar.xz`, with a release on PYTHONPATH.

An archive is never made again. The books are spoken by the tiny generated models of 0.1.0.tar.xz, which make noise.
Each is stopped before its last segment, so cutting its resume file short gives every earlier stop.
"""

import io
import json
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from qtts.cli import main

TEXT = """# Chapter IV

<think>Open with the harbour, perhaps.</think>

Anna owed $4m to the harbour and 123,456,789,012 shells to Ben, who lived 15 km away at 20 °C.

All is well. All is well. All is well. All is well.

[Thief]: ...only the baker

Ring 555-0173 today. Ring 555-0173 today. Ring 555-0173 today.

The trial was post-
poned until March 3, 2021, and Cora went home.
"""
CHAPTER = """<html xmlns="http://www.w3.org/1999/xhtml" xmlns:epub="http://www.idpf.org/2007/ops"><body>
<header>Harbour</header><p>Anna left in 1871<a epub:type="noteref" href="#n">4</a> and sailed
<span epub:type="pagebreak">17</span> north for many cold weeks.</p><p hidden="">Nobody sees this line.</p>
<ol><li>Ben brought bread.</li><li>Cora brought cheese.</li></ol><p>All is well.</p><p>All is well.</p>
<p>They came home.</p></body></html>"""
EPUB = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
    "book.opf": '<package><manifest><item id="a" href="a.xhtml" media-type="application/xhtml+xml"/></manifest>'
    '<spine><itemref idref="a"/></spine></package>',
    "a.xhtml": CHAPTER,
}
COMMON = "--max-frames 1 --segment-chars 40 --kv-cache f32"
BOOKS = {
    "spelt.wav": f"speak -f book.txt -m ./pocket {COMMON}",
    "epub.wav": f"speak -f book.epub -m ./pocket {COMMON}",
    "words.wav": f"speak -f book.txt -m ./kyutai-small {COMMON}",
}


def write_books():
    Path("book.txt").write_text(TEXT, "utf-8")
    with zipfile.ZipFile("book.epub", "w") as book:
        for name, content in EPUB.items():
            book.writestr(name, content)
    Path("books.json").write_text(json.dumps(BOOKS, indent=2))


def interrupt(patch):
    spool = sys.modules[next(name for name in sys.modules if name.startswith("qtts.") and name.endswith(".spool"))]
    add_segment = spool.Spool.add_segment

    def add_all_but_the_last(self, segment, offset):
        if segment.text.endswith("home."):
            raise KeyboardInterrupt
        add_segment(self, segment, offset)

    patch.setattr(spool.Spool, "add_segment", add_all_but_the_last)


def make(archive):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        with tarfile.open(Path(__file__).absolute().with_name("0.1.0.tar.xz")) as models:
            models.extractall(scratch, filter="data")
        patch.chdir(scratch)
        write_books()
        assert main(["speak", "Hello.", "--dry-run", "-m", "./pocket"]) == 0  # loads the command's modules
        interrupt(patch)
        for output, command in BOOKS.items():
            Path(f"{output}.resume").touch()  # a text this short gets none otherwise
            assert main([*command.split(), "-o", output]) == 130
        with tarfile.open(archive, "x:xz") as packed:
            for name in ["books.json", "book.txt", "book.epub", *(f"{output}.resume" for output in BOOKS)]:
                entry, data = tarfile.TarInfo(name), Path(name).read_bytes()  # with no owner or time
                entry.size = len(data)
                packed.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute())
