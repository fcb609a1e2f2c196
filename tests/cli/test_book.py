import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import qtts
from qtts.books.work.spool import Spool, open_spool
from support.loudspeaker import plug_in
from support.whisper import transcribe, word_error_rate, words

MESSY = Path(__file__).with_name("messy.md")
QTTS = [sys.executable, "-m", "qtts", "speak"]
LINES = [f"This is line {number} of a rather dull book about nothing at all." for number in range(20)]


@pytest.fixture
def book(command, qwen_model, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("book.txt").write_text("\n\n".join(LINES))
    return lambda *more: command("speak", "-f", "book.txt", "-m", qwen_model(), "--max-frames", 2, "-o", "a.wav", *more)


def files():
    return sorted(path.name for path in Path().iterdir())


def interrupt(book, monkeypatch):
    add_segment = Spool.add_segment

    def add_three(spool, *arguments):
        if spool.done == 3:
            raise KeyboardInterrupt
        return add_segment(spool, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Spool, "add_segment", add_three)
        assert book().status == 130
    assert files() == ["a.wav.resume", "book.txt"]


def kill_midway(command, spool):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not spool.exists() or spool.read_bytes().count(b'"finish"') < 3:
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()


def cue_text(path):
    return " ".join(line for cue in path.read_text("utf-8").split("\n\n") for line in cue.split("\n")[2:])


@pytest.mark.slow
def test_a_killed_book_resumes_to_the_same_audio_and_subtitles(book, qwen_model):
    Path("book.txt").write_text("\n\n".join(LINES * 2))
    flags = "-m", qwen_model(), "--max-frames", "6"
    kill_midway([*QTTS, "-f", "book.txt", *flags, "-o", "a.wav"], Path("a.wav.resume"))
    assert not Path("a.wav").exists()
    resumed = book(*flags, "--subtitles", "a.srt")
    done, seed = re.search(r"after segment (\d+) of 40, with seed (\d+)", resumed.err).groups()
    assert 2 <= int(done) < 40 and " left" in resumed.err
    assert re.findall(r'was cut at .*"(.*)"', resumed.err) == LINES * 2
    assert book(*flags, "--seed", seed, "-o", "b.wav", "--subtitles", "b.srt").status == 0
    assert files() == ["a.srt", "a.wav", "a.wav.resume", "b.srt", "b.wav", "b.wav.resume", "book.txt"]
    assert Path("a.srt").read_text() == Path("b.srt").read_text() and cue_text(Path("a.srt")) == " ".join(LINES * 2)
    is_same = Path("a.wav").read_bytes() == Path("b.wav").read_bytes()
    assert is_same


def test_a_change_is_named_and_nothing_is_lost_until_restart(book, monkeypatch, qwen_model):
    interrupt(book, monkeypatch)
    kept = Path("a.wav.resume").read_bytes()
    for flags, name in [
        (["--max-frames", 3], "--max-frames (was 2)"),
        (["--seed", 2**40], "--seed (was"),
        (["-m", qwen_model(quant="q8_0")], "the model"),
    ]:
        done = book(*flags)
        assert done.status == 1 and f"changed: {name}" in done.err and "--restart" in done.err
        assert Path("a.wav.resume").read_bytes() == kept
    Path("book.txt").write_text("Hello.")
    assert book().status == 0 and Path("a.wav.resume").read_bytes().startswith(kept[: kept.rindex(b'"retakes"')])
    assert book("--restart", "--no-keep-work").status == 0
    assert files() == ["a.wav", "book.txt"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot replace a file that is in use")
@pytest.mark.parametrize(("replaced", "named"), [("talker", "the model"), ("tokenizer", "the codec")])
def test_the_job_names_the_weights_that_are_loaded(book, qwen_model, tmp_path, replaced, named):
    folder = Path(shutil.copytree(qwen_model(), tmp_path / "model"))
    (file,) = folder.glob(f"*{replaced}*.gguf")
    Path("book.txt").write_text("Hello.")
    with qtts.load(folder, codec=folder) as model:
        Path("new").write_bytes(file.read_bytes() + bytes(32))
        Path("new").replace(file)
        qtts.speak_book(model, "book.txt", "a.wav", keep_work=True, max_frames=2)
    assert f"changed: {named}" in book("-m", folder, "--codec", folder).err


def test_a_second_writer_is_refused(book):
    with open_spool(Path("a.wav"), 24000):
        assert "Another qtts" in book("--restart").err
        assert Path("a.wav.resume").exists()


def test_a_book_that_never_starts_leaves_nothing(book):
    assert (book("--voice", "nobody").status, files()) == (1, ["book.txt"])


def test_a_short_text_has_subtitles_but_no_bar_or_litter(book, command, qwen_model, monkeypatch):
    Path("book.txt").write_text("Hello there.")
    assert "%" not in book("--subtitles", "a.srt").err
    plug_in(monkeypatch)
    assert command("speak", "Hello there.", "-m", qwen_model(), "--max-frames", 2, "--subtitles", "b.srt").status == 0
    assert files() == ["a.srt", "a.wav", "b.srt", "book.txt"]
    assert (
        Path("a.srt").read_text() == Path("b.srt").read_text() == "1\n00:00:00,000 --> 00:00:00,160\nHello there.\n\n"
    )


@pytest.mark.slow
def test_a_messy_document_survives_a_kill_and_is_understood(piper_model, tmp_path):
    output, subtitles = tmp_path / "a.mp3", tmp_path / "a.srt"
    command = [*QTTS, "-f", MESSY, "-m", piper_model, "--seed", "1", "-o", output, "--subtitles", subtitles]
    kill_midway(command, tmp_path / "a.mp3.resume")
    assert b"Resuming" in subprocess.run(command, capture_output=True, check=True).stderr
    expected = re.sub(r"\]\(.*?\)|\[pause.*?\]|<break.*?>", "", MESSY.read_text("utf-8"))
    assert word_error_rate(expected, cue_text(subtitles)) == 0
    (heard,) = transcribe([output])
    print(f"word error rate: {word_error_rate(expected, heard):.3f}")
    assert word_error_rate(expected, heard) < 0.05, heard


OPENINGS = {
    "The Island": "Mary came down to the water before it was light, and the boats were already gone.",
    'The "Storm" / Night': "Rain fell on the village for three days, and nobody left the house.",
    "Coming Home": "When the morning came at last, the children ran along the beach to look for their father.",
}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs FFmpeg's programs")
def test_a_killed_book_becomes_an_m4b_with_chapters_tags_cover_and_loudness(piper_model, tmp_path, monkeypatch):
    def ffmpeg(*arguments):
        return subprocess.run(["ffmpeg", "-nostats", *arguments], capture_output=True, text=True, check=True).stderr

    monkeypatch.chdir(tmp_path)
    chapters = (f"## {title}\n\n{opening}\n\n{LINES[at]}\n\n" for at, (title, opening) in enumerate(OPENINGS.items()))
    Path("book.md").write_text("".join(chapters))
    ffmpeg("-f", "lavfi", "-i", "color=navy:64x64", "-frames:v", "1", "cover.png")
    tags = {"title": 'A "Short" Book / 2', "artist": "Anonymous"}
    command = [*QTTS, "-f", "book.md", "-m", piper_model, "-o", "a.m4b", "--cover", "cover.png", "--keep-work"]
    command += ["--title", tags["title"], "--author", tags["artist"]]
    kill_midway(command, Path("a.m4b.resume"))
    assert b"Resuming" in subprocess.run(command, capture_output=True, check=True).stderr
    changed = subprocess.run([*command, "--replace", "father=mother"], capture_output=True, check=True)
    assert b"Speaking 1 of 9 segments" in changed.stderr

    show = "-show_chapters", "-show_format", "-show_streams"
    probed = json.loads(subprocess.check_output(["ffprobe", "-v", "error", "-of", "json", *show, "a.m4b"]))
    assert [chapter["tags"]["title"] for chapter in probed["chapters"]] == list(OPENINGS)
    assert tags.items() <= probed["format"]["tags"].items()
    assert [stream["width"] for stream in probed["streams"] if stream["disposition"]["attached_pic"]] == [64]
    loudness = float(
        re.findall(r"I: +(\S+) LUFS", ffmpeg("-i", "a.m4b", "-vn", "-af", "ebur128", "-f", "null", "-"))[-1]
    )
    assert loudness == pytest.approx(-19, abs=1)
    starts = [Path(f"{chapter['id']}.wav") for chapter in probed["chapters"]]
    for chapter, path in zip(probed["chapters"], starts, strict=True):
        ffmpeg("-ss", chapter["start_time"], "-t", "6", "-i", "a.m4b", "-vn", path)
    heard = transcribe(starts)
    print(f"{loudness} LUFS; heard at the marks: {heard}")
    for text, (title, opening) in zip(heard, OPENINGS.items(), strict=True):
        said = words(f"{title.replace('/', 'slash')} {opening}")[:12]
        # A mark that is two words early or late would make four of these wrong.
        assert word_error_rate(" ".join(said), " ".join(words(text)[:12])) < 4 / 12


@pytest.mark.parametrize("family", ["qwen_model", "kyutai_model"])
def test_subtitles_show_what_was_written(book, family, request):
    Path("book.txt").write_text("Kelynch Hall paid $5.")
    flags = "-m", request.getfixturevalue(family)(), "--spell-numbers", "--replace", "Kelynch=Kel-inch"
    done = book(*flags, "--subtitles", "a.srt")
    assert "Kel-inch Hall paid five dollars." in done.err and cue_text(Path("a.srt")) == "Kelynch Hall paid $5."
