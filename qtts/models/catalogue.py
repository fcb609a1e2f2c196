"""What models.toml lists: single models, and collections whose voices are each a model."""

import difflib
import functools
import re
import tomllib
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from qtts.errors import Error, ModelError
from qtts.files.hub import HubSource
from qtts.files.sniff import read_json
from qtts.languages import language_code, language_name
from qtts.machine import cache_folder, data_folder

_MOST_SUGGESTED = 12


def models_folder() -> Path:
    return data_folder() / "models"


def folder_for(name: str) -> Path:
    """Windows allows no colon in a folder's name."""
    return models_folder() / unicodedata.normalize("NFC", name).replace(":", "@")


@dataclass(frozen=True)
class CatalogueEntry:
    """A model that can be pulled by its name. models.toml explains the fields."""

    name: str
    family: str
    summary: str
    repository: str
    revision: str
    licence: str
    quant: str
    download_bytes: int
    parameters: int
    fixed_bytes: int
    entry: str | None = None
    extra: str | None = None
    language: str | None = None
    languages: str = ""
    clones: bool = False
    presets: str = ""
    presets_like: str | None = None
    instructs: bool = False
    designs: bool = False
    dialogue: bool = False
    voice_tensor: str | None = None
    frame_weights: float | None = None
    vocoder_macs: float | None = None
    costs_like: str | None = None

    @property
    def folder(self) -> Path:
        return folder_for(self.name)

    @property
    def preset_names(self) -> list[str]:
        return (entries()[self.presets_like] if self.presets_like else self).presets.split()

    @property
    def language_names(self) -> list[str]:
        return (self.language or self.languages).split()

    @property
    def card(self) -> str:
        """Where its licence is stated, for a voice that came without it."""
        return f"see https://huggingface.co/{self.repository}/tree/main/{PurePosixPath(self.entry or '').parent}"

    def source(self) -> HubSource:
        """Models that share a repository do not share a download, so that dropping one leaves the others'."""
        own = cache_folder() / "downloads" / f"{self.folder.name}@{self.revision[:12]}"
        source = HubSource(self.repository, self.revision, own if self.entry else None)
        source.licence = self.licence
        return source


@dataclass(frozen=True)
class Collection:
    """A repository whose voices are each a model. models.toml explains the fields."""

    prefix: str
    family: str
    summary: str
    repository: str
    revision: str
    pattern: str
    entry: str
    example: str
    index: str
    extra: str
    licence: str
    quant: str
    download_bytes: dict[str, int]
    defaults: dict[str, str]

    def member(self, name: str) -> CatalogueEntry | None:
        """A voice's entry, if the name has the right form. Only the hub knows whether there is such a voice."""
        voice = unicodedata.normalize("NFC", name).removeprefix(self.prefix)
        parts = re.fullmatch(self.pattern, voice)
        # Capitals would make a second name for one folder, where the file system ignores case.
        if not name.startswith(self.prefix) or not parts or parts["dataset"] != parts["dataset"].lower():
            return None
        size = self.download_bytes[parts["quality"]]
        return CatalogueEntry(
            name=self.prefix + voice,
            summary=f"{parts['language']}_{parts['region']}",
            entry=self.entry.format(voice=voice, **parts.groupdict()),
            language=language_name(parts["language"]),
            download_bytes=size,
            parameters=0,
            fixed_bytes=size,
            **{key: getattr(self, key) for key in ("family", "repository", "revision", "extra", "licence", "quant")},
        )

    def name_for(self, language: str) -> str | None:
        code, *regions = re.split(r"[-_]", language.strip().lower())
        code = language_code(language_name(code))
        for spoken, listed in self.defaults.items():
            voices = listed.split()
            if code in (spoken, voices[0].partition("_")[0]):
                regional = (voice for voice in voices if re.split(r"[-_]", voice)[1].lower() in regions)
                return self.prefix + next(regional, voices[0])
        return None

    def published(self) -> list[str] | None:
        """Every voice, or None if the hub does not say."""
        source = HubSource(self.repository, self.revision, cache_folder() / "downloads" / f"{self.family}-index")
        try:
            with source.in_use(keep=False):
                return list(read_json(source.file(self.index)))
        except Error:
            return None

    def unknown(self, name: str, published: list[str] | None = None) -> ModelError:
        voices = published or " ".join(self.defaults.values()).split()
        asked = name[len(self.prefix) :][:100].lower().removesuffix(".onnx")
        by_lower = {voice.lower(): voice for voice in voices}
        close = [each for each in by_lower if each.startswith(asked)]
        close = close or [each for each in by_lower if f"-{asked}" in each]
        close = close or difflib.get_close_matches(asked, by_lower, n=3, cutoff=0.7)
        names = [self.prefix + by_lower[each] for each in close[:_MOST_SUGGESTED] if asked]
        shown = ", ".join(names) or self.name_for(asked)  # it may be a language
        return ModelError(
            f"There is no voice named {name[:100]!r}. {f'Did you mean {shown}? ' if shown else ''}"
            f"Names look like {self.prefix}{self.example}; all are at https://huggingface.co/{self.repository}."
        )


@functools.cache
def _tables() -> dict[str, dict[str, Any]]:
    package = Path(__file__).parents[1]
    path = package / "_data" / "models.toml"
    if not path.exists():  # an editable install
        path = package.parent / "models.toml"
    return tomllib.loads(path.read_text("utf-8"))


@functools.cache
def entries() -> dict[str, CatalogueEntry]:
    """The single models by name, in order of preference."""
    return {name: CatalogueEntry(name, **fields) for name, fields in _tables().items() if not name.endswith(":")}


@functools.cache
def collections() -> list[Collection]:
    return [Collection(name, **fields) for name, fields in _tables().items() if name.endswith(":")]


def collection_of(name: str) -> Collection | None:
    return next((each for each in collections() if name.lower().startswith(each.prefix)), None)


def lookup(name: str) -> CatalogueEntry | None:
    """A single model or a voice of a collection. It needs no network."""
    collection = collection_of(name)
    return collection.member(name) if collection else entries().get(name)


def piper_name_for(language: str) -> str | None:
    """A good voice of a collection for `Polish`, `pl` or `pt-BR`. It needs no network."""
    return next(filter(None, (each.name_for(language) for each in collections())), None)


def default_name() -> str:
    return next(iter(entries()))


def first_name(suits: Callable[[CatalogueEntry], object]) -> str:
    """The preferred model of a kind that the catalogue is known to have."""
    return next(name for name, entry in entries().items() if suits(entry))
