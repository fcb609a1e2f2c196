"""The flags of `qtts speak` that are about books, and the list of chapters."""

import argparse
from pathlib import Path
from typing import Any

from qtts.books.selection import Selection
from qtts.engine.words import usual_seconds
from qtts.errors import printable
from qtts.terminal import print_table

# Each is a keyword of `qtts.speak_book`.
CHOOSING = ("chapters", "read_all", "footnotes")
WRITING = ("title", "author", "cover", "loudness", "chapter_format")
WORKING = ("keep_work", "retake", "restart")


def add_book_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("books").add_argument
    add("--list-chapters", action="store_true", help="show the chapters and their likely lengths, and speak nothing")
    add("--chapters", action="append", metavar="3-5,9", help="read only these chapters")
    add("--read-all", action="store_true", default=None, help="also read contents, imprint, index, licence and notes")
    add("--footnotes", action="store_true", default=None, help="read each note after its paragraph")
    add("--title", help="a title in place of the book's own")
    add("--author", help="an author in place of the book's own")
    add("--cover", type=Path, metavar="PICTURE", help="a cover in place of the book's own")
    add("--loudness", type=float, metavar="LUFS", help="such as -16 (default: -19 for .m4b, or else the voice's own)")
    add("--chapter-format", metavar="FORMAT", help="of the files in an output folder (default: mp3)")
    add("--keep-work", action=argparse.BooleanOptionalAction, help="keep the work file, so that a change is quick")
    add("--retake", action="append", metavar="1:23:45", help="speak the segment at this time again; may be repeated")
    add("--restart", action="store_true", default=None, help="discard the work that is kept for this output")


def given_flags(arguments: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if "chapters" in given:
        given["chapters"] = ",".join(given["chapters"])
    return given


def print_chapters(selection: Selection, speed: float) -> None:
    from qtts.books.write.timeline import clock

    rows, total = [["", "Length", "Read", "Title"]], 0.0
    for number, chapter in selection.chapters.items():
        seconds, is_read = usual_seconds(selection.text(number)) / speed, number in selection.read
        total += seconds * is_read
        why_not = f"no: {chapter.skipped}" if chapter.skipped else "no"
        title = printable(chapter.title)
        rows.append([str(number), clock(seconds)[:-2], "yes" if is_read else why_not, title or "(no title)"])
    print_table([*rows, ["", clock(total)[:-2], "in all", ""]])
