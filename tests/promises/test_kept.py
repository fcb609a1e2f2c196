"""A home and a kept book, as an earlier version left them, still serve. See make_kept.py."""

import tarfile
from pathlib import Path

import pytest

from qtts.cli import main
from qtts.models import checksums, installed
from support.hub import empty_home

ARCHIVES = sorted(Path(__file__).with_name("kept").glob("*.tar.xz"))


def chapters():
    return {path.name: path.read_bytes() for path in Path("book").glob("*.wav")}


def test_the_first_archive_is_kept():
    assert "format-3.tar.xz" in [path.name for path in ARCHIVES]


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_kept_book_needs_no_new_speech_and_can_be_changed(archive, qtts_home, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    empty_home(monkeypatch, tmp_path / "home", qtts_home)
    with tarfile.open(archive) as packed:
        for entry in packed:
            Path(entry.name).parent.mkdir(parents=True, exist_ok=True)
            Path(entry.name).write_bytes(packed.extractfile(entry).read())
    command, before = Path("command.txt").read_text().split(), chapters()
    assert checksums.verify(installed.models()["mine"].folder)
    assert main(["voice", "list"]) == 0 and "Mum's Voice" in capsys.readouterr().out
    assert main(command) == 0 and "Speaking 0 of 4" in capsys.readouterr().err and chapters() == before

    Path("book.md").write_text(Path("book.md").read_text().replace("# One", "# Dawn"))
    assert main([*command, "--retake", "2@1.2"]) == 0 and 'Retaking "Ben had gone' in capsys.readouterr().err
    assert sorted(chapters()) == ["001 Dawn.wav", "002 Two.wav"]
