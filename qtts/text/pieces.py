"""Text as callers give it: whole, or in pieces that may end anywhere."""

import enum
import functools
import itertools
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from qtts.errors import OptionError, TextError
from qtts.text.plan import Item, Pause, Spoken, TextRules, whole_segments
from qtts.text.plan import Verbatim as Verbatim

if TYPE_CHECKING:
    from qtts.text.split.stalls import Listener


class _Signal(enum.Enum):
    """Put `qtts.FLUSH` among the pieces of a text to have what is waiting spoken now, though its sentence is open."""

    FLUSH = "qtts.FLUSH"

    def __repr__(self) -> str:
        return self.value


FLUSH = _Signal.FLUSH
Piece = str | _Signal | None  # None is passed over, as a language model's last delta often is
NOTHING_TO_SPEAK = "There is nothing to speak: the text is empty or has no words. Give some text."


def from_async(pieces: AsyncIterable[Piece]) -> Iterator[Piece]:
    """The pieces of an asynchronous source on the running loop, for another thread to read."""
    import asyncio

    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        raise TextError("Asynchronous text needs a running event loop. Call astream inside a coroutine.") from None
    source = aiter(pieces)

    async def following() -> list[Piece]:
        try:
            return [await anext(source)]
        except StopAsyncIteration:
            return []

    def read() -> Iterator[Piece]:
        while found := asyncio.run_coroutine_threadsafe(following(), loop).result():
            yield found[0]

    return read()


def _checked(pieces: Iterable[Any]) -> Iterator[Piece]:
    for piece in pieces:
        if piece is None or (isinstance(piece, str) and not piece):
            continue
        if not isinstance(piece, str | _Signal):
            raise TextError(
                f"A piece of text must be a str or qtts.FLUSH, not {type(piece).__name__}. Decode it first."
            )
        if isinstance(piece, str) and not piece.isascii():
            try:
                piece.encode()
            except UnicodeEncodeError:
                raise TextError("The text holds half of a surrogate pair. Check how it was decoded.") from None
        yield piece


def _runs(pieces: Iterator[Piece]) -> Iterator[Iterator[str]]:
    """The text between flushes. Each run must be read to its end before the next."""
    for first in pieces:
        following = itertools.chain([first], pieces)
        yield cast(Iterator[str], itertools.takewhile(lambda piece: piece is not FLUSH, following))


def _cleaned(clean: Callable[[Iterator[str]], Iterator[str]], pieces: Iterator[Piece]) -> Iterator[Piece]:
    for run in _runs(pieces):
        yield from clean(run)
        yield FLUSH


def _unsplit(pieces: Iterator[str]) -> Iterator[Item]:
    if (text := "".join(pieces)).strip():
        yield Spoken(text)


def _is_blank_list(text: Iterable[Any]) -> bool:
    return isinstance(text, Sequence) and all(
        piece is None or (isinstance(piece, str) and not piece.strip()) for piece in text
    )


def plan_as_it_arrives(
    text: Any, options: Mapping[str, Any], rules: TextRules, language: str | None, listener: "Listener | None" = None
) -> Iterator[Item]:
    """Segments, pauses, and for some families the words of open segments.

    A whole text with nothing to speak fails at once. Pieces may turn out to hold nothing, and then give nothing.
    A `listener` is not kept waiting for a finished sentence while the source stalls.
    """
    from qtts.text.planner import Planner, WordPlanner
    from qtts.text.split.stalls import StallWatch

    if isinstance(text, bytes | bytearray) or not isinstance(text, Iterable):
        raise TextError(f"The text must be a str or an iterable of str, not {type(text).__name__}.")
    for name in ("segment_chars", "spell_numbers", "skip_code", "replace", "retries", "quote_voice"):
        if options.get("raw") and options.get(name):
            raise OptionError(f"raw turns off the clean-up, splitting and guards, {name} included. Leave one out.")
    pieces = _checked([text] if isinstance(text, str) else text)
    plan: Callable[[Iterator[str]], Iterator[Item]] = _unsplit
    if not options.get("raw"):
        planner = (WordPlanner if rules.word_by_word else Planner)(options, rules, language)
        plan, clean = planner.plan, functools.partial(_cleaned, planner.clean)
        if listener is None or isinstance(text, str | list | tuple):
            pieces = clean(pieces)
        else:
            watch = StallWatch(listener, planner.language)
            pieces, planner.silence_heard = watch.cleaned(pieces, clean, FLUSH), watch.silence_heard
    items = (item for run in _runs(pieces) for item in plan(run))
    if not (isinstance(text, str) or _is_blank_list(text)):
        return items
    if (first := next(items, None)) is None:
        raise TextError(NOTHING_TO_SPEAK)
    return itertools.chain([first], items)


def voices_named(text: str, skip_code: bool = False) -> list[str]:
    """List the names in the voice tags that the planner would act on, in order and each once."""
    from qtts.text.clean.marks import VOICE
    from qtts.text.clean.markup import Cleaner

    marks = (each for each in Cleaner(skip_code=skip_code).clean(iter([text])) if each.startswith(VOICE))
    return list(dict.fromkeys(name for mark in marks if (name := mark.strip(VOICE))))


def plan_text(
    text: Any, options: Mapping[str, Any], rules: TextRules, language: str | None
) -> Iterator[Spoken | Pause]:
    return whole_segments(plan_as_it_arrives(text, options, rules, language))
