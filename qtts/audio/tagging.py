"""Titles, chapter marks and covers, as each of FFmpeg's containers holds them."""

import base64
import struct
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from types import ModuleType
from typing import Any

from qtts.audio import timestamp
from qtts.audio.containers import id3_length
from qtts.errors import MissingExtraError, OutputError, import_extra

MOST_OGG_MARKS = 1000  # they are numbered with three digits
_MOST_LISTED = 255  # MP4's Nero list and ID3's table of contents count their chapters in one byte
_LONGEST_TITLE = 255  # bytes, in the Nero list
_DECODERS = {b"\xff\xd8\xff": "mjpeg", b"\x89PNG": "png", b"GIF8": "gif", b"RIFF": "webp", b"BM": "bmp"}
_MEDIA_TYPES = {"mjpeg": "image/jpeg", "png": "image/png"}  # what players show
_FRONT_COVER = 3  # the picture type in ID3 and Ogg
_ID3_HEADER = 10  # bytes, of the tag and of each frame


@dataclass(frozen=True)
class Picture:
    data: bytes = field(repr=False)
    codec: str
    width: int
    height: int


@dataclass(frozen=True)
class Mark:
    title: str
    start: Fraction  # seconds
    end: Fraction


@dataclass(frozen=True)
class Tags:
    title: str = ""
    artist: str = ""
    album: str = ""
    track: str = ""
    genre: str = ""
    cover: Picture | None = None
    marks: Sequence[Mark] = ()

    def texts(self) -> dict[str, str]:
        """The tags that are set, by FFmpeg's names."""
        names = ("title", "artist", "album", "track", "genre")
        return {name: text for name in names if (text := plain_line(getattr(self, name)))}


def require_recent_ffmpeg(purpose: str) -> ModuleType:
    """PyAV, new enough to write chapters and to read a filter's results. Upgrading qtts alone leaves an old one."""
    av = import_extra("av", "media", purpose)
    if not hasattr(av.AudioFrame, "metadata"):
        raise MissingExtraError(
            f"{purpose} needs a newer av than {av.__version__}, which on Apple silicon needs macOS 14 or later. "
            'In the qtts checkout, run: pip install ".[media]"'
        )
    return av


def plain_line(text: str) -> str:
    """The text on one line, and without control characters or halves of characters, which would cut a tag short."""
    return " ".join("".join(" " if unicodedata.category(each) in ("Cc", "Cs") else each for each in text).split())


def shortened(text: str, size: int) -> str:
    """At most `size` bytes of UTF-8, in whole characters."""
    return text.encode()[:size].decode(errors="ignore")


def read_picture(data: bytes) -> Picture | None:
    """JPEG and PNG stay as they are, and GIF, WebP and BMP become PNG. None for anything else, or if it is damaged."""
    av = require_recent_ffmpeg("A cover")
    codec = next((name for start, name in _DECODERS.items() if data.startswith(start)), None)
    if codec is None:
        return None
    try:
        decoder = av.CodecContext.create(codec, "r")
        decoder.options = {"max_pixels": str(10_000 * 10_000), "err_detect": "explode"}
        frame = [*decoder.decode(av.Packet(data)), *decoder.decode(None)][0]
        if codec not in _MEDIA_TYPES:
            codec, encoder = "png", av.CodecContext.create("png", "w")
            encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, "rgb24"
            data = bytes([*encoder.encode(frame), *encoder.encode(None)][0])
    except (av.FFmpegError, IndexError):
        return None
    return Picture(data, codec, frame.width, frame.height)


def container_options(container: str, tags: Tags) -> dict[str, str]:
    is_long = len(tags.marks) > _MOST_LISTED
    if container == "mp4":
        # The index goes first, so that playing can start during a download. Of MP4's two lists of chapters, the Nero
        # list is left out if it would be incomplete, since some players prefer it.
        return {"movflags": "+faststart" + ("+disable_chpl" if is_long else "")}
    if container == "mp3":
        # More players read version 2.3 than 2.4. The padding is room for `nest_id3_contents`.
        return {"id3v2_version": "3", "metadata_header_padding": str(len(tags.marks) + 100)}
    return {}


def start_tagged(container: Any, tags: Tags) -> None:
    """Write the header of a PyAV container that has its audio stream."""
    av = require_recent_ffmpeg("Writing tags")
    if container.format.name == "ogg":
        container.streams.audio[0].metadata.update(tags.texts() | _ogg_comments(tags))
        container.start_encoding()
        return
    container.metadata.update(tags.texts())
    container.set_chapters([_chapter(index, mark) for index, mark in enumerate(tags.marks)])
    if tags.cover is None:
        container.start_encoding()
        return
    stream = container.add_stream(tags.cover.codec, width=tags.cover.width, height=tags.cover.height)
    # The encoder is opened, but not used.
    stream.codec_context.pix_fmt = "yuvj420p" if tags.cover.codec == "mjpeg" else "rgb24"
    stream.disposition = av.stream.Disposition.attached_pic.value
    stream.metadata["comment"] = "Cover (front)"
    packet = av.Packet(tags.cover.data)
    packet.stream, packet.pts, packet.dts, packet.time_base = stream, 0, 0, Fraction(1)
    container.mux(packet)


def _chapter(index: int, mark: Mark) -> dict[str, Any]:
    times = {"start": round(1000 * mark.start), "end": round(1000 * mark.end), "time_base": Fraction(1, 1000)}
    return {"id": index, **times, "metadata": {"title": shortened(plain_line(mark.title), _LONGEST_TITLE)}}


def _ogg_comments(tags: Tags) -> dict[str, str]:
    """FFmpeg's muxer takes no picture, and some of its versions write a chapter's time a second late."""
    comments: dict[str, str] = {}
    for index, mark in enumerate(tags.marks):
        time = timestamp(round(1000 * mark.start))
        comments |= {f"CHAPTER{index:03}": time, f"CHAPTER{index:03}NAME": plain_line(mark.title)}
    if cover := tags.cover:
        media_type = _MEDIA_TYPES[cover.codec].encode()
        description_size, depth, palette_size = 0, 24, 0
        block = struct.pack(">II", _FRONT_COVER, len(media_type)) + media_type
        block += struct.pack(">6I", description_size, cover.width, cover.height, depth, palette_size, len(cover.data))
        comments["METADATA_BLOCK_PICTURE"] = base64.b64encode(block + cover.data).decode()
    return comments


def nest_id3_contents(path: Path, count: int) -> None:
    """FFmpeg lists an MP3's `count` chapters in one table, whose count wraps at 256. This nests several."""
    if count <= _MOST_LISTED:
        return
    with path.open("rb+") as file:
        size = id3_length(file.read(_ID3_HEADER)) - _ID3_HEADER
        rest, frames = memoryview(file.read(size)), []
        while len(rest) >= _ID3_HEADER and rest[0]:
            end = _ID3_HEADER + int.from_bytes(rest[4:8])
            frames.append(bytes(rest[:end]))
            rest = rest[end:]
        chapters = [frame[_ID3_HEADER:].partition(b"\0")[0] for frame in frames if frame.startswith(b"CHAP")]
        parts = {b"part%d" % at: chapters[at : at + _MOST_LISTED] for at in range(0, len(chapters), _MOST_LISTED)}
        tables = [_id3_table(name, listed, is_top=False) for name, listed in parts.items()]
        others = [frame for frame in frames if not frame.startswith(b"CTOC")]
        body = b"".join([*others, _id3_table(b"toc", list(parts), is_top=True), *tables])
        if len(body) > size:
            raise OutputError(f"The MP3's tag has no room for {count} chapters. Use .m4b.")
        file.seek(_ID3_HEADER)
        file.write(body.ljust(size, b"\0"))


def _id3_table(name: bytes, listed: Sequence[bytes], *, is_top: bool) -> bytes:
    ordered, top_level = 1, 2
    flags = ordered | (top_level if is_top else 0)
    body = name + bytes([0, flags, len(listed)]) + b"".join(each + b"\0" for each in listed)
    return struct.pack(">4sIH", b"CTOC", len(body), 0) + body
