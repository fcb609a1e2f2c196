"""`qtts speak --dry-run`: the segments, with no weights and no download."""

from collections.abc import Iterator
from typing import Any

from qtts.cli.choice import likely_model
from qtts.families import families, find_model
from qtts.store import catalogue
from qtts.text.pieces import plan_text
from qtts.text.plan import Spoken, TextRules


def _rules(model: str) -> tuple[TextRules, str | None]:
    """With the model's language, if it has only one."""
    if model in catalogue.entries() and model not in catalogue.installed():
        entry = catalogue.entries()[model]
        return families()[entry.family].text, entry.language
    family, file = find_model(catalogue.locate(model))
    languages = family.describe(file).get("languages", [])
    return family.text, languages[0] if len(languages) == 1 else None


def print_segments(text: str | Iterator[str], model: str | None, options: dict[str, Any]) -> None:
    rules, language = _rules(likely_model(options.get("voice")) if model is None else model)
    for item in plan_text(text, options, rules, language):
        if isinstance(item, Spoken):
            print(" ".join(item.text.splitlines()), flush=True)
