"""What we need of the JSON file beside a Piper voice."""

from dataclasses import dataclass
from pathlib import Path

from qtts.files.fields import Fields
from qtts.files.sniff import read_json
from qtts.languages import language_name

UNKNOWN_LANGUAGE = "und"  # ISO 639's code for it


def config_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.json")


def _check_what_piper_trusts(fields: Fields) -> None:
    phonemes, inference = fields.section("phoneme_id_map", {}), fields.section("inference", {})
    for phoneme in phonemes.values:
        phonemes.integers(phoneme, least=0)
    for scale in inference.values.keys() & {"noise_scale", "length_scale", "noise_w"}:
        inference.number(scale, most=100)


def _language(fields: Fields) -> str:
    stated = fields.section("language", {})
    declared = language_name(stated.text("family", "") or stated.text("code", ""))
    espeak = fields.section("espeak", {}).text("voice", "") if fields.text("phoneme_type", "espeak") == "espeak" else ""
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

    @classmethod
    def read(cls, model: Path) -> "VoiceConfig":
        fields = Fields(read_json(config_path(model)), config_path(model))
        _check_what_piper_trusts(fields)
        count, ids = fields.integer("num_speakers", 1), fields.section("speaker_id_map", {})
        speakers: dict[str, int | None] = {fields.text("dataset", model.stem).lower(): None}
        if count > 1:
            named = {name.lower(): ids.integer(name, least=0, most=count - 1) for name in ids.values}
            speakers = dict(named or {str(index): index for index in range(count)})
        sample_rate = fields.section("audio").integer("sample_rate", least=1000, most=384000)
        return cls(fields, sample_rate, _language(fields), speakers)
