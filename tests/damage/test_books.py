"""Damaged text, EPUB and resume files."""

import json
import struct
import zlib

from qtts.books.read.html import read_html
from qtts.books.work.job import changes
from qtts.books.work.spool import open_spool, spool_path
from qtts.text.decoding import decode_pieces
from support.damage import BOOK, changed_bytes, changed_values, survives, zipped
from support.epub import book, whole_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-7", "gb18030", "iso2022_jp_2"]
NAMED = [*[None] * 9, *ENCODINGS, "idna", "punycode", "unicode_escape", "undefined", "hex", "rot13", "a\nb", "\0"]


def test_text_in_any_encoding():
    def attempt(random):
        data = changed_bytes("Zoë said 你好.\r\nThen left.".encode(random.choice(ENCODINGS)), random)
        cut = random.randrange(len(data) + 1)
        "".join(decode_pieces([data[:cut], data[cut:]], "it", random.choice(NAMED)))

    survives(500, attempt)


def test_an_epub():
    def attempt(random):
        name = random.choice(list(BOOK))
        inside = zipped(BOOK | {name: changed_bytes(BOOK[name], random)})
        whole_text(random.choice([inside, changed_bytes(zipped(BOOK), random)]))

    assert whole_text(zipped(BOOK)) == "d\n\nTea & cake."
    survives(300, attempt)


def test_navigation_notes_and_verse():
    page = (
        b'<meta charset="utf-8"><h1 id="a">Part 1</h1><h2 id="b">Chapter 1</h2><p id="r">Rain<a href="#n">[1]</a></p>'
        b'<div class="poem"><div>One</div><div>Two</div></div><p id="n"><a href="#r">[1]</a> Wet.</p>'
    )
    nav = b'<nav><ol><li><a href="0.xhtml#a">A</a><ol><li><a href="0.xhtml#b">B</a></li></ol></li></ol></nav>'

    def attempt(random):
        read_html(changed_bytes(page, random), "it", None)
        changed = {"0.xhtml": page, "nav.xhtml": nav}
        name = random.choice(list(changed))
        whole_text(book([""], files=changed | {name: changed_bytes(changed[name], random)}))

    assert whole_text(book([page.decode()])) == "Part 1\n\nChapter 1\n\nRain\n\n1 Wet.\n\nOne, Two"
    survives(100, attempt)


def test_a_chapter_with_entities_styles_and_formulas():
    chapter = (
        b'<!DOCTYPE html [<!ENTITY e "<i>e</i>">]><style>@import url(a);@media all{li>.h{display:none}}</style>'
        b'<ol start="3" type="i"><li><img alt="W"/>&e;<b class="h">h</b> 2<sup>3</sup><sup><a href="#n">1</a></sup>'
        b"<table><tr><td>1<td><math><mn>2</mn><mfrac><mn>3</mn><mn>4</mn></mfrac><apply><plus/><ci>a</ci></apply></math>"
    )

    def attempt(random):
        whole_text(zipped(BOOK | {"x/a b.xhtml": changed_bytes(chapter, random)}))

    assert whole_text(zipped(BOOK | {"x/a b.xhtml": chapter})) == "iii. We 2^3\n\n1, 2 3/4 +a"
    survives(150, attempt)


def test_a_resume_file_even_with_right_checksums(tmp_path):
    word = {"text": "a", "start": 0.0, "end": 1.0, "estimated": True}
    segment = {"text": "a", "start": 0.0, "end": 1.0, "words": [word], "finish": "end", "codes": None}
    records = [(b"J", {"--seed": 1}), (b"A", [1000]), (b"S", segment)]

    def packed(records):
        heads = (struct.pack("<cII", kind, len(data), zlib.crc32(kind + data)) + data for kind, data in records)
        return b"qtts resume\n\1\0\0\0" + b"".join(heads)

    def resume(data):
        spool_path(tmp_path / "a.wav").write_bytes(data)
        with open_spool(tmp_path / "a.wav", 8) as spool:
            changes(spool.job, {"--seed": 1})
            spool.begin({"--seed": 1})
            for clip in spool.clips:
                assert len(spool.audio(clip)) == clip.samples
                for timed in [part := spool.segment(clip), *part.words]:
                    assert isinstance(timed.text, str) and abs(timed.start) + abs(timed.end) < 2e9
            return spool.done

    whole = [(kind, json.dumps(values).encode()) for kind, values in records]

    def attempt(random):
        at = random.randrange(3)
        kind, data = whole[at]
        changed = [changed_bytes(data, random), json.dumps(changed_values(records[at][1], random)).encode(), b"[]"]
        record = random.choice([kind, kind, kind, b"X"]), random.choice(changed)
        resume(random.choice([packed([*whole[:at], record, *whole[at + 1 :]]), changed_bytes(packed(whole), random)]))

    assert resume(packed(whole)) == 1
    survives(100, attempt)
