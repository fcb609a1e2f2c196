"""HTML and XML tags, and the blocks that are not for a listener: a language model's reasoning, styles and scripts."""

import regex

from qtts.text.lookahead import END, LONGEST_WAIT, Lookahead
from qtts.text.tokens import words

BLOCK = "\n"  # stands for a tag that ends a line

_REASONING = words("""
    think thinking thought thoughts reasoning reflection scratchpad inner_monologue internal_monologue seed:think
    chain_of_thought thought_process tool_call tool_calls tool_use function_call function_calls
""")
UNSPOKEN = _REASONING | {"style", "script"}
OTHER_REASONING = {"[THINK]": "[/THINK]", "◁think▷": "◁/think▷", "<|begin_of_thought|>": "<|end_of_thought|>"}
_OTHER_OPENER = regex.compile("|".join(map(regex.escape, OTHER_REASONING)))

_BLOCKS = words("""
    p div li ul ol dl dt dd h1 h2 h3 h4 h5 h6 tr table thead tbody tfoot caption blockquote pre hr section details
    summary article aside nav main header footer figure figcaption fieldset legend hgroup html head body
""")
_INLINE = words("""
    a b i u s q em strong span code sub sup small big mark kbd del ins img font center speak abbr cite dfn samp var tt
    strike wbr nobr bdi bdo ruby
""")
_SPACES = words("br break td th")
_MARKUP = _BLOCKS | _INLINE | _SPACES
# These also end a line, but a text may well use them to name a blank, as in "Enter <title> here".
_BLOCKS_IF_TAGS = words("title option address form label button")
_FLAGS = "open|hidden|checked|disabled|selected|controls|async|defer|required|readonly|autoplay|loop|muted|nowrap"
_TAG = regex.compile(
    r"<(?P<closes>/)?(?P<name>[A-Za-z][\w-]{0,40}(?::[A-Za-z][\w-]{0,40})?)"
    rf"""(?P<attributes>(?:\s+(?:{_FLAGS}))*(?:\s+[A-Za-z_:@][\w:.-]*\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+)"""
    r"(?:\s+[A-Za-z][\w-]*)*?)*)\s*(?P<empty>/)?>"
)
_NOT_CONTENT = regex.compile(r"(?i)<!--(?:-?>|(?!-?>)(?s:.*?)-->)|<!DOCTYPE[^<>]*>|<\?xml[^<>]*>|<!\[CDATA\[")
_LONGEST_PHRASE = 300

_NOTE_MARK = regex.compile(r"(?i)<a\s[^<>]*>\[?\d{1,3}\]?</a></sup>")
_RAISED = regex.compile(
    r"(?i)(?:<(?:i|b|em|var|span)(?: [^<>]*)?>|\*)*(?P<text>(?:[\w+−–.,/() -]|&minus;){1,20})"
    r"(?:</(?:i|b|em|var|span)>|\*)*</sup>(?P<after>(?s:.))"
)
_SUFFIXES = words("st nd rd th e er re ère ème nde es ers o a os as º ª de ste")
_PROSE_END = regex.compile(r"(?r)(?:\p{L}{4}|[.,;:!?”\"])$")
_MID_SENTENCE = regex.compile(r"(?r)[\w,] [\"'“‘(]?$")


class Tags:
    def __init__(self) -> None:
        self._closer = ""  # of the reasoning that is being passed over, which a flush does not end
        self._tail = ""
        self._never_closed: set[str] = set()

    def resume(self, reader: Lookahead) -> None:
        """Start on the text after a flush."""
        self._never_closed.clear()
        self._pass_reasoning(reader)

    def _pass_reasoning(self, reader: Lookahead) -> None:
        while self._closer and (character := reader.take()) != END:
            self._tail = (self._tail + character.strip().lower())[-len(self._closer) :]
            if self._tail == self._closer:
                self._closer = self._tail = ""

    def skip_unspoken(self, reader: Lookahead, said: str, *, starts_paragraph: bool = False) -> bool:
        """Pass over a whole block, if one starts here. Only reasoning that starts a paragraph may be left unclosed."""
        if found := reader.match(_OTHER_OPENER):
            closer, is_reasoning = OTHER_REASONING[found[0]].lower(), True
        elif (found := reader.match(_TAG, LONGEST_WAIT)) and (name := found["name"].lower()) in UNSPOKEN:
            if found["closes"] or found["empty"]:
                return False
            closer, is_reasoning = f"</{name}>", name in _REASONING
        else:
            return False
        if is_reasoning and starts_paragraph:
            self._closer = closer
            self._pass_reasoning(reader)
            return True
        if _MID_SENTENCE.search(said):  # more likely the text is about the tag
            distance = reader.distance_past(closer, LONGEST_WAIT)
        elif closer in self._never_closed or (distance := reader.distance_past(closer)) is None:
            self._never_closed.add(closer)
            return False
        return bool(reader.take_many(distance or 0))

    @staticmethod
    def read(reader: Lookahead, said: str, *, is_quoted: bool) -> str | None:
        """What stands for the tag that starts here, if one does. Of a tag quoted as code, that is its name."""
        if not is_quoted and reader.skip(_NOT_CONTENT, LONGEST_WAIT):
            return ""
        if not (found := reader.match(_TAG, LONGEST_WAIT)) or not _is_markup(reader, found, said):
            return None
        reader.take_many(len(found[0]))
        name = found["name"].lower()
        if is_quoted:
            return f" {found['name']} "
        if name == "sup" and not found["closes"]:
            return _superscript(reader, said)
        if name in _BLOCKS or name in _BLOCKS_IF_TAGS:
            return BLOCK
        return "" if name in _INLINE or (name not in _SPACES and not reader.peek().isalnum()) else " "


def _is_markup(reader: Lookahead, tag: regex.Match[str], said: str) -> bool:
    """`List<String>` and `Press <Enter>` look like tags, but hold words."""
    if tag["closes"] or tag["empty"] or tag["attributes"]:
        return True
    name, follows_word = tag["name"], said[-1:].isalnum()
    if name.lower() in _MARKUP and (name.islower() or not follows_word or name in ("BR", "SUP", "SUB", "P")):
        return True
    if not follows_word:
        after = reader.peek(len(tag[0]))
        if after.isalnum() or after == "<" or (after == "\n" and not said.strip()):
            return True
    elif not name.islower() and name.lower() not in _MARKUP:
        return False
    return reader.distance_past(f"</{name}>", _LONGEST_PHRASE) is not None


def _superscript(reader: Lookahead, said: str) -> str:
    """What stands for the start of one. It may be a power, a note's mark, a numerator or the end of an ordinal."""
    if reader.skip(_NOTE_MARK):
        return ""
    if not said[-1:].strip() or not (found := reader.match(_RAISED)) or found["after"] in "/⁄":
        return ""
    text = found["text"].replace("&minus;", "−").replace("–", "−").strip()
    if text in _SUFFIXES or (text.isalpha() and len(text) > 1):
        return ""
    is_note = _PROSE_END.search(said)
    if is_note and not text[:1].isdigit():
        return ""
    reader.take_many(len(found[0]) - 1)
    if is_note:
        return ""
    if said[-1].isalpha() and text in ("2", "3"):  # as units are written
        return "²" if text == "2" else "³"
    return f"^{text}" if regex.fullmatch(r"[+−-]?(?:[\d.,]+|\w)|\(.*\)", text) else f"^({text})"
