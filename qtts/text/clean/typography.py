"""What typesetting and chat leave in a text: ligatures, styled letters, unseen characters, broken words and emoji."""

import unicodedata
from collections.abc import Iterator

import regex

from qtts.text.lookahead import Lookahead
from qtts.text.tokens import words

CONTROL, SOFT_HYPHEN = "\x00", "\xad"  # every control character becomes the first
HYPHENS = "-\u2010" + SOFT_HYPHEN

_CONTROLS = regex.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f-\x84\x86-\x9f]")
_INVISIBLE = regex.compile(r"[\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff\ufe0e\ufe0f]")
_LINE_ENDS = regex.compile(r"\r\n?|[\x0b\x0c\x85\u2028]")
# Letters in another shape: bold and italic as in posts and formulas, full width, Roman numerals in one sign, and the
# joined Arabic and Persian ones of a PDF. espeak says each as its code point.
_STYLED_RANGES = "𝐀𝟿", "ＡＺ", "ａｚ", "Ⅰⅿ", "\ufb50\ufbb1", "\ufbd3\ufbff", "\ufe80\ufefc"
_STYLED = [chr(code) for ends in _STYLED_RANGES for code in range(ord(ends[0]), ord(ends[1]) + 1)]
_STYLED += "ℂℊℋℌℍℎℐℑℒℕℙℚℛℜℝℤℨℬℭℯℰℱℳℴ"  # the gaps in those alphabets
_REPLACED = str.maketrans(
    {each: unicodedata.normalize("NFKC", each) for each in [*"ﬀﬁﬂﬃﬄﬅﬆĲĳſ", *_STYLED]} | {"\u2029": "\n\n"}
)

_ACCENTED = regex.compile(r".[\p{M}\p{HST=V}\p{HST=T}]{1,8}")  # or a Korean syllable in its letters

_WRAP = regex.compile(r"[ \t]*\n[ \t]*(?P<word>[\p{L}\p{N}][\p{L}\p{M}]*)[^\p{L}\p{M}]")
_LAST_WORD = regex.compile(r"(?r)[\p{L}\p{M}\p{N}-]+$")
_CONJUNCTIONS = words("and or und oder bzw sowie bis ou")  # as in "pre- and post-war"
_BEFORE_HYPHEN = words("""
    self well half non all twenty thirty forty fifty sixty seventy eighty ninety peut dix vingt trente quarante
    cinquante soixante quatre
""")
_AFTER_HYPHEN = words("t il elle ils elles vous nous moi toi même là feira")

# Aozora Bunko's ruby, and a reading in brackets. Chinese puts titles in the same marks, but never kana.
_READING = regex.compile(
    r"[｜|](?P<base>[^｜|《》\n]{1,40})《[\p{Hiragana}\p{Katakana}ー・／″＼ ]{1,60}》"
    r"|(?<=[\p{Han}\p{Latin}〆ヶ※］〕])《[\p{Hiragana}\p{Katakana}ー・／″＼ ]{1,60}》"
    r"|(?<=\p{Han})[（(]\p{Hiragana}[\p{Hiragana}ー・ \u3000]{0,30}[）)]"
    r"|(?<=\p{Hangul})[（(]\p{Han}[\p{Han} ·]{0,30}[）)]"
)

PICTURES = r"\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}\u20e3\u2500-\u27bf\U000e0020-\U000e007f"
_PICTURE = regex.compile(rf"(?![♭♮♯])[{PICTURES}]")
_ALWAYS_MEANT = {"‼": "!", "⁉": "?!", "🔟": "10", "💲": "$"}
_SIGNS = {"➕": "+", "➖": "−"}
_OPERATORS = _SIGNS | {"➗": "÷", "🟰": "=", "✕": "×", "✖": "×"}
_BETWEEN_NUMBERS = dict.fromkeys("✗✘❌╳✱", "×") | dict.fromkeys("➡➔➜➝➞", "→")
_IN_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]")
_NEXT_VISIBLE = regex.compile(r" {0,3}(?:(?P<number>[\d\p{Sc}])|(?P<word>[\p{L}(])|[^ ])")


def plain_characters(text: str) -> str:
    return _CONTROLS.sub(CONTROL, _INVISIBLE.sub("", text)).translate(_REPLACED)


def composed(text: str) -> str:
    """Join accents to their letters. macOS and PDFs keep them apart, and espeak then says "schone" for "schöne".

    Only what NFC shortens is changed, since it would also turn a Greek question mark into a semicolon.
    """

    def joined(found: regex.Match[str]) -> str:
        return min(found[0], unicodedata.normalize("NFC", found[0]), key=len)

    return text if unicodedata.is_normalized("NFC", text) else _ACCENTED.sub(joined, text)


def normalised(pieces: Iterator[str]) -> Iterator[str]:
    """The same text with plain characters and one kind of line end, which also ends it."""
    after_return = False
    for piece in filter(None, pieces):
        text = piece.removeprefix("\n") if after_return else piece
        after_return = piece.endswith("\r")
        yield plain_characters(_LINE_ENDS.sub("\n", text))
    yield "\n"


def without_readings(text: str) -> str:
    """Japanese print may give a word twice, in characters and then in kana, and Korean in Hangul and then in Hanja."""
    return text if text.isascii() else _READING.sub(lambda found: found["base"] or "", text)


def mend_word(reader: Lookahead, hyphen: str, said: str) -> str:
    """What stands for the hyphen just passed. If it broke a word at the end of a line, the break is passed too."""
    written = "" if hyphen == SOFT_HYPHEN else hyphen
    if not (start := _LAST_WORD.search(said)) or not said[-1].isalnum() or not (wrap := reader.match(_WRAP)):
        return written
    first, second = start[0], wrap["word"]
    if written and second in _CONJUNCTIONS:
        return written
    reader.take_many(wrap.start("word") - wrap.start())
    is_one_word = len(first) > 1 and first.isalpha() and (second.islower() or (first.isupper() and second.isupper()))
    return "" if is_one_word and first.lower() not in _BEFORE_HYPHEN and second not in _AFTER_HYPHEN else written


def is_picture(character: str) -> bool:
    return not character.isascii() and bool(_PICTURE.match(character))


def picture_as_text(reader: Lookahead, picture: str, said: str) -> str:
    """Give nothing for the picture just passed, unless it is a number or does the work of a sign."""
    if picture in _ALWAYS_MEANT:
        return _ALWAYS_MEANT[picture]
    if picture == "○" and said.endswith(tuple("〇一二三四五六七八九")):  # it is often typed for the zero
        return "〇"
    if (number := unicodedata.numeric(picture, None)) is not None:
        return f" {number:g} "
    if (picture in _OPERATORS or picture in _BETWEEN_NUMBERS) and (after := reader.match(_NEXT_VISIBLE)):
        before = said.rstrip()[-1:]
        if picture in _BETWEEN_NUMBERS:
            if before.isdigit() and after["number"]:
                return _BETWEEN_NUMBERS[picture]
        elif (after["number"] and (before or picture in _SIGNS)) or (after["word"] and before.isalnum()):
            return _OPERATORS[picture]
    return " " if _IN_WORD.match(said[-1:]) and reader.peek().isalnum() else ""
