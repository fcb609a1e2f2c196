"""Telling formats apart, and refusing by name those that we do not read."""

import re
import zipfile
from typing import IO, Literal

from qtts.errors import TextError

ZIP, PDF = b"PK\x03\x04", b"%PDF-"
HTML_SUFFIXES = (".html", ".htm", ".xhtml")
SUFFIXES = (  # of documents, whether we read them or not
    *HTML_SUFFIXES,
    *(".txt", ".md", ".markdown", ".epub", ".pdf", ".docx", ".doc", ".odt", ".rtf", ".pptx", ".fb2", ".mobi"),
    *(".azw", ".azw3", ".djvu", ".mht", ".mhtml", ".srt", ".vtt"),
)
ENCODING_REMEDY = "Name its encoding with --encoding, or save it as UTF-8."
_OFFICE = "Save it as DOCX or PDF, as Word and LibreOffice can."
_CALIBRE = "Convert it to EPUB, as calibre's ebook-convert can."
_PANDOC = "Convert it to EPUB or markdown, as pandoc can."
_BROWSER = "Open it in a browser, and save it as HTML only."
_SUBTITLES = "Export it as plain text, as a subtitle editor can."
_UNPACK = "Unpack it, and give the document that is in it."

# Each is known by how it starts, and has a name and a remedy.
_BINARY = {
    rb"\xd0\xcf\x11\xe0": ("a DOC file, or another old or encrypted Office file", _OFFICE),
    rb"\xffWPC": ("a WordPerfect file", _OFFICE),
    rb".{60}(?:BOOKMOBI|TEXtREAd)|\xeaDRMION|CONT\x02\x00": ("a MOBI or Kindle book", _CALIBRE),
    rb"AT&TFORM": ("a DjVu file", _CALIBRE),
    rb"ITSF\x03|ITOLITLS": ("a CHM or LIT book", _CALIBRE),
    rb"bplist00.*WebMainResource": ("a Safari web archive", _BROWSER),
    rb"%!PS": ("a PostScript file", "Convert it to PDF, as ps2pdf can."),
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|.{257}ustar[ \0]+\0": ("an archive", _UNPACK),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*": ("a picture", "Get its text with an OCR program."),
}
_XML = r"(?:<[?!][^>]*>\s*)*"
_HEADERS = r"(?:(?:[\w-]+:|[ \t]).*\n){0,200}?"
_TEXTUAL = {
    r"\{\\rtf": ("an RTF file", _OFFICE),
    rf"{_XML}<(?:\w+:)?FictionBook\b": ("an FB2 book", _CALIBRE),
    rf"{_XML}<(?:office:document|w:wordDocument|pkg:package)\b": ("an office document in XML", _OFFICE),
    rf"(?i){_HEADERS}Content-Type: *multipart/related": ("an MHTML page", _BROWSER),
    rf"(?i){_HEADERS}Content-(?:Type: *multipart/|Transfer-Encoding: *(?:base64|quoted))": (
        "an encoded e-mail (EML)",
        "Save it as text from a mail program.",
    ),
    r"(?:\d+ *\n)?\d+:\d\d:\d\d[,.]\d+ *--> *\d": ("an SRT subtitle file", _SUBTITLES),
    r"WEBVTT\b[^\n]*\n": ("a WebVTT subtitle file", _SUBTITLES),
    r"\[Script Info\]": ("an ASS subtitle file", _SUBTITLES),
    r"(?:%.*\n\s*)*\\documentclass\b": ("a LaTeX source", _PANDOC),
    r'\{\s*"cells": *\[': ("a Jupyter notebook", _PANDOC),
}
# These are known by the start of a member's name.
_ZIPPED = {
    r"content\.xml": ("an ODT or other OpenDocument file", _OFFICE),
    r"ppt/": ("a PPTX presentation", "Export it as PDF."),
    r"xl/": ("an XLSX spreadsheet", "Export it as PDF."),
    r"Index/Document\.iwa": ("a Pages or Keynote file", "Export it as EPUB, DOCX or PDF."),
    r".*\.fb2$": ("a zipped FB2 book", _CALIBRE),
    r"": ("a ZIP archive", _UNPACK),
}
_TEXT_HEAD = 1 << 14  # bytes


def _refusal(origin: str, name: str, remedy: str) -> TextError:
    return TextError(f"{origin} is {name}, which qtts does not read. {remedy}")


def refuse_unread(head: bytes, origin: str, raw: bool) -> None:
    """Raise for a format that is not read. With `raw`, any text is spoken, even the source of another format."""
    for magic, unread in _BINARY.items():
        if re.match(magic, head, re.DOTALL):
            raise _refusal(origin, *unread)
    letters = head[:_TEXT_HEAD].translate(None, b"\0\r").decode("ascii", "ignore").lstrip()  # in any encoding
    for start, unread in _TEXTUAL.items():
        if not raw and re.match(start, letters):
            raise _refusal(origin, *unread)


def zipped_format(file: IO[bytes], origin: str) -> Literal["epub", "docx"]:
    """What is damaged goes to the reader that its name suggests, which says what is wrong with it."""
    named: Literal["epub", "docx"] = "docx" if origin.lower().endswith(".docx") else "epub"
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return named
    finally:
        file.seek(0)
    if any(member.lower().endswith(("meta-inf/container.xml", ".opf")) for member in members):
        return "epub"
    if any(member.startswith("word/") for member in members):
        return "docx"
    for start, unread in _ZIPPED.items():
        is_own = not start and origin.lower().endswith((".epub", ".docx"))
        if not is_own and any(re.match(start, member) for member in members):
            raise _refusal(origin, *unread)
    return named


def refuse_address(name: str) -> None:
    if re.fullmatch(r"(?i)(?:https?://|www\.)\S*[^\s.]", name):
        raise TextError(f"{name[:200]} is a web address, and qtts fetches no pages. Save it, and give it with -f.")
