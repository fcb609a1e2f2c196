"""`spell_numbers` and `replace`: a request's own, their limits, and how they join the operator's."""

import queue
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import qtts
from qtts.languages import AUTO, language_name, only_language
from qtts.model import runtime_of
from qtts.server.messages import Message, Refusal
from qtts.server.settings import LONGEST_REPLACEMENT, MOST_REPLACEMENTS, REPLACED_TEXT_FACTOR
from qtts.text.pieces import Piece, plan_as_it_arrives
from qtts.text.plan import More, Spoken
from qtts.text.spelling import has_number_words
from qtts.text.writing_systems import is_mostly_latin

_STEP = 16  # characters that are counted at a time


def read_replacements(fields: Message) -> dict[str, str] | None:
    given = fields.values.get("replace")
    if given is None:
        return None
    wanted = 'replace must map words to what is said for them, such as {"nginx": "engine x"}.'
    if not isinstance(given, Mapping):
        raise Refusal(wanted, param="replace")
    if len(given) > MOST_REPLACEMENTS:
        message = f"replace is over the limit of {MOST_REPLACEMENTS} entries. Send only those that the text needs."
        raise Refusal(message, param="replace")
    for word, spoken in given.items():
        if not (isinstance(spoken, str) and word.strip()):
            raise Refusal(wanted, param="replace")
        if max(len(word), len(spoken)) > LONGEST_REPLACEMENT:
            message = f"An entry of replace is over the limit of {LONGEST_REPLACEMENT} characters a side. Shorten it."
            raise Refusal(message, param="replace")
        Message({"replace": word + spoken}).get("replace", str)  # for half of a surrogate pair
    return dict(given) or None


def known_language(model: qtts.Model, options: Mapping[str, Any]) -> str | None:
    """The request's, or else the model's only one."""
    asked = language_name(options.get("language") or AUTO)
    if asked != AUTO:
        return asked
    return only_language(model.languages)


def can_spell(language: str | None, text: str) -> bool:
    """With no language the number words are English, which would be out of place in Chinese or Russian."""
    return is_mostly_latin(text) if language is None else has_number_words(language)


def within_growth_limit(
    pieces: Iterable[Piece], model: qtts.Model, options: Mapping[str, Any], max_text: int
) -> Iterator[Piece]:
    """The same text, for as long as the request's replacements keep it within the limit.

    Only planning it tells how long it becomes, since the clean-up can make words that the raw text does not show.
    That has a thread, which ends with the pieces, so that a piece is passed on without waiting for the next.
    """
    passed = queue.SimpleQueue[Piece | Exception]()  # and None at the end

    def noted() -> Iterator[Piece]:
        for piece in pieces:
            parts = (
                [piece[at : at + _STEP] for at in range(0, len(piece), _STEP)] if isinstance(piece, str) else [piece]
            )
            for part in parts:
                yield part
                passed.put(part)

    def count() -> None:
        try:
            _require_within(noted(), model, options, REPLACED_TEXT_FACTOR * max_text)
            passed.put(None)
        except Exception as error:
            passed.put(error)

    threading.Thread(target=count, name="qtts-text", daemon=True).start()
    for part in iter(passed.get, None):
        if isinstance(part, Exception):
            raise part
        yield part


def _require_within(pieces: Iterator[Piece], model: qtts.Model, options: Mapping[str, Any], longest: int) -> None:
    length, rules = 0, runtime_of(model).text_rules
    only_replacing = {"replace": options["replace"], "spell_numbers": False, "skip_code": options.get("skip_code")}
    for item in plan_as_it_arrives(pieces, only_replacing, rules, known_language(model, options)):
        if isinstance(item, Spoken):
            length += len(item.text)
        elif isinstance(item, More) and isinstance(item.event, str):
            length += len(item.event) + 1
        if length > longest:
            raise qtts.TextError(f"replace makes the text longer than {longest} characters. Send it in parts.")
