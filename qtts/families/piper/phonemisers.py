"""What a voice's phonemiser needs on this machine. Its config alone tells."""

import functools
import importlib.util
import itertools
import logging
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtts.errors import DownloadError, MissingExtraError, ModelError, import_extra, one_line
from qtts.families.piper.config import VoiceConfig
from qtts.files import ownership
from qtts.files.hub import exclusively
from qtts.files.sniff import unreadable
from qtts.machine import data_folder

log = logging.getLogger("qtts")
_BUILT_IN = ("espeak", "text")  # in every piper-tts
# By phoneme type: the extra of piper-tts, and the modules that it brings.
_EXTRAS = {
    "japanese": ("ja", ("pyopenjtalk",)),
    "pinyin": ("zh", ("g2pw", "transformers", "sentence_stream", "unicode_rbnf")),
    "thai": ("th", ("tltk", "pandas", "unicode_rbnf")),
}
# espeak spells a word such as Nguyễn, and says the code point of its ễ, unless it speaks one of these languages.
_KNOW_RARE_LETTERS = "vi", "cy", "lv"
_WITHOUT_RARE_ACCENTS = {code: unicodedata.normalize("NFD", chr(code))[0] for code in range(0x1E00, 0x1F00)}
# Otherwise every load asks the hub for the tokenizer.
_LOCAL_TOKENIZER = "\nimport os\nmodel_source = os.path.dirname(__file__)\n"


def _pinyin_model() -> Path:
    """All voices share this folder, whose last name is piper-tts's choice."""
    return data_folder() / "phonemisers" / "g2pW"


def _piper() -> Any:
    return import_extra("piper", "piper", "A Piper voice")


def _require_packages(config: VoiceConfig) -> None:
    kind = config.phoneme_type
    if kind in _BUILT_IN and importlib.util.find_spec("piper"):  # which spares a listing the import
        return
    if kind not in [each.value for each in _piper().PhonemeType]:
        raise MissingExtraError(
            f"{config.name} needs the phonemiser {kind[:40]!r}, which the installed piper-tts lacks. "
            "Choose another voice, or see whether a newer one has it: pip install --upgrade piper-tts"
        )
    extra, modules = _EXTRAS.get(kind, ("", ()))
    if missing := [module for module in modules if not importlib.util.find_spec(module)]:
        raise MissingExtraError(
            f'{config.name} needs {", ".join(missing)} for its phonemes. Run: pip install "piper-tts[{extra}]"'
        )


def require(config: VoiceConfig) -> None:
    """Say what to install if the voice cannot speak here. It uses no network."""
    _require_packages(config)
    if config.phoneme_type == "pinyin" and not _pinyin_model().is_dir():
        raise ModelError(
            f"{config.name} needs its phonemiser's model in {_pinyin_model()}. "
            "Get that with `qtts pull NAME`, or for a voice of your own with `qtts pull FILE --as NAME`."
        )


@dataclass(frozen=True)
class Sentence:
    phonemes: list[str]
    ids: list[int]
    starts: list[int]  # the first id of each phoneme, then of the end; none if its words cannot be timed


class Phonemiser:
    def __init__(self, config: VoiceConfig) -> None:
        require(config)
        piper, self._path = _piper(), config.fields.path
        try:
            self.settings = piper.PiperConfig.from_dict(dict(config.fields.values))
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise unreadable(self._path, "as a Piper config", error) from error
        self._voice = piper.PiperVoice(session=None, config=self.settings)
        self._voice.download_dir = _pinyin_model().parent  # instead of the working directory
        self._times_words = config.phoneme_type in _BUILT_IN  # the others read a lone word differently, or slowly
        is_foreign = config.phoneme_type == "espeak" and not any(map(config.speaks, _KNOW_RARE_LETTERS))
        self._plainer = _WITHOUT_RARE_ACCENTS if is_foreign else {}
        self.word = functools.lru_cache(4096)(self._word)
        self.sentences(".")  # some faults show only in use, such as a language that espeak lacks

    def _word(self, word: str) -> list[str]:
        return [phoneme for sentence in self.sentences(word, ids=False) for phoneme in sentence.phonemes]

    def _sentence(self, phonemes: list[str]) -> Sentence:
        ids, table = self._voice.phonemes_to_ids(phonemes), self.settings.phoneme_id_map
        if not (self._times_words and table):
            return Sentence(phonemes, ids, [])
        # A blank follows the start and each phoneme. The voice passes over a phoneme that it lacks.
        sizes = (len(table[each]) + len(table["_"]) if each in table else 0 for each in ["^", *phonemes])
        starts = list(itertools.accumulate(sizes))
        return Sentence(phonemes, ids, starts if starts[-1] + len(table["$"]) == len(ids) else [])

    def sentences(self, text: str, *, ids: bool = True) -> list[Sentence]:
        try:
            found = filter(None, self._voice.phonemize(text.translate(self._plainer)))
            return [self._sentence(each) if ids else Sentence(each, [], []) for each in found]
        except Exception as error:  # from whichever phonemiser the config names
            raise ModelError(
                f"Piper cannot make phonemes: {one_line(error)}. Check {self._path}, or upgrade piper-tts."
            ) from error


def _fetch_pinyin_model() -> None:
    folder = _pinyin_model()
    partial = folder.with_name(f".{folder.name}.new")
    with exclusively(folder, "the pinyin phonemiser"):
        if folder.is_dir():
            return
        log.info("Getting the pinyin phonemiser's model, to keep in %s.", folder)
        ownership.discard(partial)
        try:
            chinese = importlib.import_module("piper.phonemize_chinese")
            chinese.ChinesePhonemizer(partial).g2p.tokenizer.save_pretrained(partial)  # making one downloads both
            with (partial / "config.py").open("a", encoding="utf-8") as settings:
                settings.write(_LOCAL_TOKENIZER)
            partial.rename(folder)
        except Exception as error:  # of piper-tts, transformers or their HTTP libraries
            ownership.discard(partial)
            raise DownloadError(
                f"Cannot get the pinyin phonemiser's model: {one_line(error)}. "
                f"Check the connection and run it again, or copy {folder} from another machine."
            ) from error


def prepare(config: VoiceConfig) -> None:
    """Fetch what the phonemiser would fetch when it is first used, and try it."""
    _require_packages(config)
    if config.phoneme_type == "pinyin":
        _fetch_pinyin_model()
    Phonemiser(config)
