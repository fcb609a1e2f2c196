"""Marks that point to a source or a note. Read aloud, they would pass for part of the sentence."""

import regex

from qtts.text.lookahead import Lookahead
from qtts.text.tokens import words

_CERTAIN = regex.compile(
    r"(?i)\[\^[\w-]{1,20}\]|【[^【】†\n]{1,40}†[^【】\n]{0,200}】|\[\d[\d:]*†[^\[\]\n]{0,200}\]|\ue200[^\ue201\n]*\ue201"
    r"|\[(?:citation needed|cite_start|cite_end|(?:cite|citation|source|web): ?\d[\d, -]*|doc\d+)\]"
    r"|:contentReference\[oaicite:\d+\]\{index=\d+\}"
)
_NUMBERS = r"[1-9]\d{0,2}(?:(?:[,;] ?|[-–])[1-9]\d{0,2}){0,9}"
_NUMBERED = regex.compile(rf"\[{_NUMBERS}\]|\[\[{_NUMBERS}\]\]|【{_NUMBERS}】")
_ANOTHER = regex.compile(rf"(?:[,;] ?|[-–])?\[{_NUMBERS}\]")
_LAST_WORD = regex.compile(r"(?r)(?P<word>\w+|\S)(?P<space> *)$")
# After these a sentence needs the number: "Press [1]", "the result is [2, 3]".
_NEEDS_NUMBER = words("""
    is are was be of to in on at by from and or the a an as than with see get gives returns prints equals becomes list
    array vector interval range set press type enter choose select option key button item step page chapter figure
    table reference ref number
    est sont de à dans sur et ou le la les un une voir liste intervalle touche tapez
    ist sind von im auf und oder der die das ein eine siehe intervall taste drücke
    è sono di il e o vedi lista intervallo tasto premi es son en el y ver véase intervalo tecla pulsa pulse
    é são do da em no na veja pressione zijn van op het een zie lijst toets
""")


def skip_citation(reader: Lookahead, said: str, target: regex.Pattern[str]) -> bool:
    """Pass over the marks that start here, if any do, and the `target` of each that is a link."""
    if reader.skip(_CERTAIN):
        if not said.strip() and reader.peek() == ":":  # the note itself follows
            reader.take()
        return True
    if not (found := reader.match(_NUMBERED)) or not _is_citation(reader, found[0], said):
        return False
    reader.take_many(len(found[0]))
    while reader.skip(target) or reader.skip(_ANOTHER):
        pass
    return True


def _is_citation(reader: Lookahead, mark: str, said: str) -> bool:
    numbers = [int(number) for number in regex.findall(r"\d+", mark)]
    if not (last := _LAST_WORD.search(said)) or numbers != sorted(set(numbers)):
        return False
    word, after = last["word"], reader.peek(len(mark))
    if not word[-1].isalnum():
        return word in ".,;!?…%°)\"”’»'。，！？" or regex.match(r"\p{Sc}", word) is not None
    if word[-1].isdigit():
        return True
    if after == "=" or (after == " " and reader.peek(len(mark) + 1) == "="):
        return False
    if not last["space"]:  # an index, if the word looks like a variable
        is_variable = (len(word) == 1 and word.isascii() and not regex.search(r"\d \w$", said)) or "_" in word
        return not is_variable and word not in ("arr", "array", "list", "argv", "args", "matrix")
    is_link = after == "(" and not mark.startswith("[[")
    return not is_link and word.lower() not in _NEEDS_NUMBER
