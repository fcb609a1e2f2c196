"""What we need of the JSON file and the model card beside a Piper voice."""

import re
from dataclasses import dataclass
from pathlib import Path

from qtts.errors import printable
from qtts.files.fields import Fields
from qtts.files.sniff import read_json, read_small
from qtts.languages import language_name

UNKNOWN_LANGUAGE = "und"  # ISO 639's code for it
CARD = "MODEL_CARD"
_LICENCE = re.compile(r"^[-* ]*licen[cs]e\**:\**[ \t]*(\S.*)", re.IGNORECASE | re.MULTILINE)
_ADDRESS = re.compile(r"https?://\S+")


def config_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.json")


def licence(model: Path) -> str | None:
    """What the voice's card says of the recordings that it was trained on."""
    path = model.with_name(CARD)
    if not path.is_file():
        return None
    card = read_small(path, "a model card").decode("utf-8-sig", "replace")
    stated = _LICENCE.search(card)
    said = stated[1].strip() if stated else f"see its {CARD}"
    if said.lower() == "see url" and (address := _ADDRESS.search(card)):
        said = f"see {address[0]}"
    return printable(said, 200)


def _check_what_piper_trusts(fields: Fields) -> None:
    phonemes, inference = fields.section("phoneme_id_map", {}), fields.section("inference", {})
    for phoneme in phonemes.values:
        phonemes.integers(phoneme, least=0)
    for scale in inference.values.keys() & {"noise_scale", "length_scale", "noise_w"}:
        inference.number(scale, most=100)


def _phoneme_type(fields: Fields) -> str:
    return fields.text("phoneme_type", "espeak")


def _speakers(fields: Fields, stem: str) -> tuple[dict[str, int | None], str]:
    """Return the speakers' numbers by name, and the name of the default one."""
    count, ids = fields.integer("num_speakers", 1), fields.section("speaker_id_map", {})
    if count == 1:
        only = fields.text("dataset", stem).lower()
        return {only: None}, only
    named = {name.lower(): ids.integer(name, least=0, most=count - 1) for name in ids.values}
    named = named or {str(index): index for index in range(count)}
    number = fields.integer("default_speaker_id", next(iter(named.values())), least=0, most=count - 1)
    default = next((name for name in named if named[name] == number), f"speaker_{number}")
    return {**named, default: number}, default


def _language(fields: Fields) -> str:
    stated = fields.section("language", {})
    declared = language_name(stated.text("family", "") or stated.text("code", ""))
    espeak = fields.section("espeak", {}).text("voice", "") if _phoneme_type(fields) == "espeak" else ""
    phonemised = language_name(espeak.rpartition("/")[2].partition("+")[0])  # as in gmw/en-US+f3
    # A voice that was trained on from an English one often keeps that one's label.
    is_stale = declared == "english" and phonemised
    return (phonemised if is_stale else declared or phonemised) or UNKNOWN_LANGUAGE


@dataclass(frozen=True)
class VoiceConfig:
    fields: Fields
    sample_rate: int
    language: str
    speakers: dict[str, int | None]  # None for a voice with one speaker
    default_speaker: str
    region: str | None  # such as en_GB
    other_names: frozenset[str]  # of its language, such as `polish` for `pl`

    @property
    def name(self) -> str:
        return self.fields.path.stem

    @property
    def phoneme_type(self) -> str:
        return _phoneme_type(self.fields)

    def speaks(self, given: str) -> bool:
        """A region is accepted but changes nothing: a voice has one accent."""
        names = {language_name(given), language_name(re.split(r"[-_]", given)[0])}
        return self.language == UNKNOWN_LANGUAGE or not names.isdisjoint({self.language, *self.other_names})

    @classmethod
    def read(cls, model: Path) -> "VoiceConfig":
        fields = Fields(read_json(config_path(model)), config_path(model))
        _check_what_piper_trusts(fields)
        speakers, default = _speakers(fields, model.stem)
        sample_rate = fields.section("audio").integer("sample_rate", least=1000, most=384000)
        language, stated = _language(fields), fields.section("language", {})
        code = stated.text("code", "")
        if language_name(code.partition("_")[0]) != language:
            return cls(fields, sample_rate, language, speakers, default, None, frozenset())
        names = frozenset(stated.text("name_english", "").lower().split())
        return cls(fields, sample_rate, language, speakers, default, code if "_" in code else None, names)
