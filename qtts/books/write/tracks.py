"""Encoding a book's chapters side by side, and copying those that are unchanged. The bytes are the same either way."""

import contextlib
import hashlib
import itertools
import json
import shutil
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from qtts.audio import Samples, encoding, loudness, tagging, writing
from qtts.audio.encoding import Encoder, fitting_rate, require_ffmpeg
from qtts.audio.loudness import amplified, at_volume, gain_for
from qtts.audio.mpeg import AAC_FRAME
from qtts.audio.tagging import Tags, plain_line
from qtts.audio.writing import audio_writer, holds_marks, tagged_encoder
from qtts.files import hashes, ownership
from qtts.machine import cache_folder

_QUIET_JOIN = 4 * AAC_FRAME  # samples of silence. Frames overlap, and the encoder looks ahead.
_AHEAD = 4  # pieces for each thread that may wait to be joined, each in an open file


@dataclass(frozen=True)
class Track:
    """A chapter's audio."""

    number: int  # its place in the whole book, so there may be gaps
    title: str  # may be empty
    samples: int  # its exact length, with the pause at its end
    audio: Callable[[], Iterator[Samples]]  # may be called several times, and from several threads
    pause: int = 0  # samples at its end that are known to be silent

    @property
    def label(self) -> str:
        return plain_line(self.title) or f"Chapter {self.number}"


def _length(tracks: Sequence[Track]) -> int:
    return sum(track.samples for track in tracks)


def _aac_pieces(tracks: Sequence[Track]) -> list[list[Track]]:
    """Runs of tracks that can be encoded apart. Each but the last ends in silence, with a whole frame."""
    pieces: list[list[Track]] = [[]]
    for track in tracks:
        piece = pieces[-1]
        if piece and track.samples and piece[-1].pause >= _QUIET_JOIN and not _length(piece) % AAC_FRAME:
            pieces.append([])
        pieces[-1].append(track)
    return pieces


def _recipe_note(file: Path) -> Path:
    """The cache notes what each audio file was made from, so that what is unchanged need not be encoded again."""
    return cache_folder() / "recipes" / f"{hashes.of_name(file.resolve(), 64)}.json"


def _recipes_in(file: Path) -> dict[str, int]:
    """The frame at which the result of each recipe starts. There are none unless the file is just as it was written."""
    try:
        checksum, starts = json.loads(_recipe_note(file).read_bytes())
        return dict(starts) if ownership.is_ours(file.resolve(), [checksum]) else {}
    except (OSError, ValueError, TypeError):
        return {}


def _note_recipes(partial: Path, file: Path, starts: dict[str, int]) -> None:
    """`partial` is about to become `file`. A note that is lost or torn costs only time."""
    with contextlib.suppress(OSError):
        _recipe_note(file).parent.mkdir(parents=True, exist_ok=True)
        _recipe_note(file).write_bytes(json.dumps([hashes.of_file(partial), starts]).encode())


def _in_order(recipes: Sequence[str], earlier: Mapping[str, int]) -> dict[int, int]:
    """Where the old file has each piece that can be copied in one pass through it, by the piece's place."""
    kept, latest = {}, -1
    for at, recipe in enumerate(recipes):
        if earlier.get(recipe, -1) > latest:
            kept[at] = latest = earlier[recipe]
    return kept


def _frames(file: str | BinaryIO) -> Generator[bytes, None, None]:
    with require_ffmpeg("m4a").open(file, "r", "mp4") as media:
        yield from (bytes(packet) for packet in media.demux(audio=0) if packet.size)


class TrackWriter:
    """Each method writes to a `partial` that is to replace a `file`. One gain serves all the tracks."""

    def __init__(
        self, tracks: Sequence[Track], rate: int, kind: str, level: float | None, threads: int, volume: float = 1.0
    ) -> None:
        self._tracks, self._rate, self._kind, self._threads = tracks, rate, kind, threads
        self._volume, self._stopped = volume, threading.Event()
        blocks = (block for track in tracks for block in track.audio())
        self._gain = None if level is None else gain_for(level, blocks, rate, kind)
        code = hashes.of_code(__file__, *(str(each.__file__) for each in (encoding, loudness, tagging, writing)))
        ffmpeg = require_ffmpeg(kind).library_versions if holds_marks(kind) else None
        self._settings = (rate, kind, self._gain, volume, code, ffmpeg)

    def write_whole(self, partial: Path, file: Path, tags: Tags) -> None:
        self._encode(self._tracks, partial, file, tags)

    def write_each(self, files: Mapping[int, tuple[Path, Path]], book: Tags) -> None:
        """`files` has a partial and a file for each track that is wanted, by its number."""

        def write(track: Track) -> None:
            partial, file = files[track.number]
            tags = replace(book, title=track.label, track=str(track.number))
            recipe = self._recipe([track], tags.texts(), tags.cover and hashlib.sha256(tags.cover.data).digest())
            if recipe in _recipes_in(file):
                shutil.copyfile(file, partial)
            else:
                self._encode([track], partial, file, tags)
                _note_recipes(partial, file, {recipe: 0})

        with self._pool() as pool:
            list(pool.map(write, [track for track in self._tracks if track.number in files]))

    def write_aac(self, partial: Path, file: Path, tags: Tags) -> None:
        """Join pieces into one MP4. The first frame of each takes the place of the silent last one before it."""
        pieces = _aac_pieces(self._tracks)
        if len(pieces) == 1 or fitting_rate(self._kind, self._rate) != self._rate:
            self.write_whole(partial, file, tags)
            return
        starts = [0, *itertools.accumulate(_length(piece) // AAC_FRAME for piece in pieces[:-1])]
        counts = [*(end - start for start, end in itertools.pairwise(starts)), None]
        with contextlib.ExitStack() as stack:
            scratches = stack.enter_context(contextlib.ExitStack())  # closed once the threads have stopped
            pool = stack.enter_context(self._pool())
            recipes = list(pool.map(self._recipe, pieces, counts))
            kept = _in_order(recipes, _recipes_in(file))
            missing = (at for at in range(len(pieces)) if at not in kept)
            old = stack.enter_context(contextlib.closing(_frames(str(file.absolute()))))
            fresh: dict[int, Future[BinaryIO]] = {}

            def joined() -> Generator[bytes, None, None]:
                position = 0  # in the old file
                for at, count in enumerate(counts):
                    for later in itertools.islice(missing, _AHEAD * self._threads - len(fresh)):
                        scratch = scratches.enter_context(tempfile.TemporaryFile(dir=partial.parent))
                        fresh[later] = pool.submit(self._encode_piece, pieces[later], scratch)
                    if at in kept:
                        skipped = kept[at] - position
                        yield from itertools.islice(old, skipped, count and skipped + count)
                        position = kept[at] + (count or 0)
                    else:
                        with fresh.pop(at).result() as done, contextlib.closing(_frames(done)) as frames:
                            yield from itertools.islice(frames, count)

            with tagged_encoder(partial, self._kind, self._rate, self._rate, str(file), tags) as encoder:
                encoder.copy_aac(stack.enter_context(contextlib.closing(joined())), _length(self._tracks))
        _note_recipes(partial, file, dict(zip(recipes, starts, strict=True)))

    @contextlib.contextmanager
    def _pool(self) -> Iterator[ThreadPoolExecutor]:
        """After a failure or an interruption, no thread finishes its chapter."""
        pool = ThreadPoolExecutor(self._threads, "qtts-encode")
        try:
            yield pool
        finally:
            self._stopped.set()
            pool.shutdown(cancel_futures=True)

    def _audio(self, track: Track) -> Iterator[Samples]:
        for block in track.audio():
            if self._stopped.is_set():
                raise CancelledError
            yield block

    def _recipe(self, tracks: Sequence[Track], *details: object) -> str:
        """A digest of all that decides the encoded bytes."""
        digest = hashlib.sha256(ascii((self._settings, details, [track.samples for track in tracks])).encode())
        for block in itertools.chain.from_iterable(map(self._audio, tracks)):
            digest.update(block.tobytes())
        return digest.hexdigest()

    def _levelled(self, tracks: Sequence[Track]) -> Iterator[Samples]:
        for blocks in map(self._audio, tracks):
            levelled = blocks if self._gain is None else amplified(blocks, self._rate, self._gain, self._kind)
            yield from at_volume(levelled, self._rate, self._volume, self._kind)

    def _encode(self, tracks: Sequence[Track], partial: Path, file: Path, tags: Tags) -> None:
        with audio_writer(partial, str(file), self._kind, self._rate, tags=tags) as write:
            for block in self._levelled(tracks):
                write(block)

    def _encode_piece(self, tracks: Sequence[Track], scratch: BinaryIO) -> BinaryIO:
        with contextlib.closing(Encoder(self._kind, self._rate, None, scratch, Tags())) as encoder:
            for block in self._levelled(tracks):
                encoder.encode(block)
            encoder.finish()
        scratch.seek(0)
        return scratch
