"""What is refused before any work, by a dry run too."""

import io
import zipfile
from pathlib import Path

import pytest

SUBTITLES = "1\r\n00:00:01,000 --> 00:00:02,500\r\nCafé.\r\n"
GERMAN = "---\nlang: de-AT\n---\nEs lagen 22 Boote im Hafen.\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def zipped(*names):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in names:
            archive.writestr(name, "Words.")
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("RTF", rb"{\rtf1\ansi Words.}"),
        ("MHTML", b"From: <Saved>\r\nSubject: A\r\n b\r\nContent-Type: multipart/related;\r\n\r\n<html>"),
        ("FB2", '<?xml version="1.0" encoding="windows-1251"?>\n<FictionBook>Да'.encode("cp1251")),
        *(("SRT", SUBTITLES.encode(encoding)) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        ("WebVTT", b"WEBVTT\n\n00:01.000 --> 00:02.000\nWords.\n"),
        ("DOC", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99)),
        ("MOBI", b"A title".ljust(60, b"\0") + b"BOOKMOBI"),
        ("ODT", zipped("mimetype", "content.xml")),
        ("PPTX", zipped("ppt/presentation.xml")),
        ("FB2", zipped("a.fb2")),
        ("ZIP", zipped("a.txt")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(command, name, data):
    Path("given").write_bytes(data)
    for done in (command("speak", "-f", "given", "-o", "a.wav"), command("speak", "--dry-run", stdin=data)):
        assert done.status == 1 and name in done.err and "does not read" in done.err and not done.out


@pytest.mark.parametrize("text", ["From: Anna\nSubject: boats", "1\n12:30:00 was the time", "RTF is {\\rtf1"])
def test_a_text_that_is_only_like_one_is_read(command, text):
    assert command("speak", "--dry-run", stdin=text.encode()).status == 0


def test_a_lone_address_is_refused(command):
    for words in (["https://example.org/a?b"], ["www.example.org"], ["-f", "https://example.org/a.html"]):
        assert "is a web address" in command("speak", *words, "--dry-run").err
    assert command("speak", "https://example.org/a.", "--dry-run").out == "example.org.\n"


def test_a_declared_language_chooses_the_model_and_the_spelling(command, hub):
    def dry_run(*flags, text=GERMAN):
        return command("speak", "--dry-run", "--spell-numbers", *flags, stdin=text.encode()).out

    assert dry_run() == "Es lagen zweiundzwanzig Boote im Hafen.\n"
    assert dry_run("-m", "pocket", "--language", "auto") == "Es lagen twenty-two Boote im Hafen.\n"
    assert dry_run("-m", "pocket", text="---\nlang: und\n---\n22.") == "twenty-two.\n"
    assert dry_run(text="---\nlang: nl\n---\n22.") == "tweeëntwintig.\n"  # the first model has no Dutch
    for flags in (["--dry-run"], ["-o", "a.wav"], ["-o", "a.m4b"]):
        done = command("speak", "-m", "pocket", *flags, stdin=GERMAN.encode())
        assert done.status == 1 and "german" in done.err and "--language auto" in done.err
    assert "as tlh" in command("speak", "-o", "a.wav", stdin=b"---\nlang: tlh\n---\nWords.").err
    assert hub.requests == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["Hi.", "--voice", "nobody"], "no voice or file 'nobody'"),
        (["Hi.", "--quote-voice", "nobody"], "no voice or file 'nobody'"),
        (["Hi.", "--voice", "gone.wav"], "no file gone.wav"),
        (["Hi. [voice:nobody] Bye."], "no voice 'nobody'"),
        (["Hi.", "--language", "tlh"], "does not speak 'tlh'"),
        (["Hi.", "--cfg-alpha", "2"], "no option 'cfg_alpha'"),
        (["Hi.", "-o", "a.xyz"], "a.xyz"),
        (["Hi.", "-o", "gone/a.wav"], "Cannot write"),
        (["Hi.", "-o", "a.wav", "--retake", "soon"], "retake takes a time"),
    ],
)
def test_a_dry_run_refuses_what_a_real_run_would(command, hub, qwen_model, words, message):
    for model in ("qwen3-0.6b", qwen_model()):
        done = command("speak", *words, "-m", model, "--dry-run")
        assert (done.status, done.out, hub.requests) == (1, "", 0) and message in done.err


def test_a_replacement_that_matches_nothing_is_named(command):
    Path("list").write_text("absent=x\n")
    pairs = ["--replace=list", "--replace=New York=x", "--replace=it's=x", "--replace=Yor=x", "--replace=§=x"]
    text = "In **New**\nYork it’s cold."
    for done in (
        command("speak", text, "--dry-run", *pairs),
        command("speak", "--dry-run", *pairs, stdin=text.encode()),
    ):
        assert done.out == "In x x cold.\n"
        assert [line.split("'")[1] for line in done.err.splitlines()] == ["Yor", "§"]
