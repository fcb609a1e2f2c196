"""What text becomes before a model sees it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Spoken:
    text: str


@dataclass(frozen=True)
class Pause:
    seconds: float


Item = Spoken | Pause


@dataclass(frozen=True)
class TextRules:
    """What a family reads well."""

    segment_chars: int = 300
    spell_numbers: bool = False
