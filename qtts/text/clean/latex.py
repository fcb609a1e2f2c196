"""Finding LaTeX formulas, and writing them in plain notation: `\\frac{3}{4}\\pi r^{2}` is `3/4 π r^2`."""

import unicodedata

import regex

from qtts.text.lookahead import END, LONGEST_WAIT, Lookahead
from qtts.text.tokens import words


def _pairs(listed: str) -> dict[str, str]:
    items = listed.split()
    return dict(zip(items[::2], items[1::2], strict=True))


def _greek() -> dict[str, str]:
    letters: dict[str, str] = {}
    for letter in "αβγδεζηθικλμνξοπρστυφχψω":
        name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        letters |= {name: letter, f"var{name}": letter, name.title(): letter.upper()}
    return letters


_OPERATORS = _pairs("""
    times × cdot × ast × div ÷ pm ± mp ∓ le ≤ leq ≤ leqslant ≤ ge ≥ geq ≥ geqslant ≥ ne ≠ neq ≠ lt < gt > approx ≈
    simeq ≈ sim ~ cong ≅ equiv ≡ propto ∝ ll ≪ gg ≫ to → rightarrow → longrightarrow → mapsto → leftarrow ←
    Rightarrow ⇒ implies ⇒ Leftrightarrow ⇔ iff ⇔ in ∈ notin ∉ subset ⊂ subseteq ⊆ cup ∪ cap ∩ land ∧ lor ∨ perp ⊥
    parallel ∥ mid | over / bmod mod
""")
_SYMBOLS = _greek() | _pairs("""
    infty ∞ sum ∑ prod ∏ int ∫ oint ∮ partial ∂ nabla ∇ forall ∀ exists ∃ neg ¬ emptyset ∅ angle ∠ triangle △ hbar ħ
    ell l circ ° degree ° prime ′ ldots … cdots … dots … vdots … therefore ∴ euro € pounds £ langle ⟨ rangle ⟩
    lfloor ⌊ rfloor ⌋ lceil ⌈ rceil ⌉ vert | lvert | rvert | colon :
""")
_FRACTIONS = words("frac dfrac tfrac cfrac nicefrac sfrac")
_TEXT = words("text textbf textit textrm texttt textsf mbox emph operatorname")
_STYLES = words("mathrm mathbf mathit mathbb mathcal mathsf mathtt mathfrak boldsymbol bm boxed underline ce")
_LAYOUT = words("""
    left right middle big Big bigg Bigg bigl bigr Bigl Bigr displaystyle textstyle limits nolimits nonumber hline rm bf
""")
_LAYOUT_WITH_ARGUMENT = words("begin end label tag color textcolor hspace vspace phantom")
_KNOWN = _OPERATORS.keys() | _SYMBOLS.keys() | _FRACTIONS | _TEXT | _STYLES | {"sqrt"}
_CHARACTERS = {"-": "−", "*": "×", "~": " ", "$": "", "\n": " "}
_DEEPEST, _LONGEST_COMMAND = 40, 300

_TOKEN = regex.compile(r"(?s)\\[A-Za-z]+|\\.|.")
_ATOM = regex.compile(r"−?(?:\d+(?:[.,]\d+)*|[^\W\d]+|\S)|√\w+|\([^()]*\)")
_COMMAND = regex.compile(r"\\(?P<name>[A-Za-z]{2,20})[^A-Za-z]")
_ENVIRONMENT = regex.compile(r"\\begin\{(?P<name>[a-z]{1,20}\*?)\}")
_CLOSERS = {"\\(": "\\)", "\\[": "\\]", "$$": "$$"}
_NOTATION = regex.compile(r"[\\=^_<>]")
_CURRENCY_END = regex.compile(r"^ ?\d.*[ >(][A-Z]{1,2}$")
_FACTORIAL = regex.compile(r"\w! ")
_WORD = regex.compile(r"(?:^|[ (/])\p{L}{2,}[ ,;:)]| \p{L}{2,}[.!?]")


class _Formula:
    def __init__(self, source: str) -> None:
        self._tokens: list[str] = _TOKEN.findall(source)[::-1]
        self._depth = 0
        self._is_text = self._is_matrix = False

    def plain(self, closer: str = "") -> str:
        text = ""
        while self._tokens and (token := self._tokens.pop()) != closer:
            part = self._convert(token)
            if text[-1:].isdigit() and part[:1].isdigit() and not token.isdigit():
                text += " "
            if part in ("−", "+") and not self._is_text and regex.search(r"(?r)[\w)\]|!%°] *$", text):
                part = f" {part} "  # it has a left side, so it is no sign, and `5-3` is no range
            text += part
        return text

    def _next_is(self, token: str) -> bool:
        """Whether this token comes next, in which case it is passed."""
        while self._tokens[-1:] == [" "]:
            self._tokens.pop()
        return self._tokens[-1:] == [token] and bool(self._tokens.pop())

    def _argument(self) -> str:
        self._next_is(" ")
        return self._convert(self._tokens.pop()).strip() if self._tokens else ""

    def _term(self) -> str:
        text = " ".join(self._argument().split())
        return text if not text or _ATOM.fullmatch(text) else f"({text})"

    def _convert(self, token: str) -> str:
        if self._depth >= _DEEPEST:
            return token.strip("\\{}")
        self._depth += 1
        text = self._command(token[1:]) if token[0] == "\\" else self._character(token)
        self._depth -= 1
        return text

    def _character(self, character: str) -> str:
        if character in "{}":
            return self.plain("}") if character == "{" else ""
        if self._is_text:
            return character.replace("$", "")
        if character == "^":
            power = self._term()
            return power if power in ("°", "′") else f"^{power}"
        if character == "_":
            return f" {self._argument()}" + ("" if self._tokens[-1:] in (["^"], [","], ["."]) else " ")
        if character == "&":
            return ", " if self._is_matrix else " "
        return f" {character} " if character in "=<>" else _CHARACTERS.get(character, character)

    def _command(self, name: str) -> str:
        if name in _OPERATORS:
            return f" {_OPERATORS[name]} "
        if name in _SYMBOLS:
            return _SYMBOLS[name]
        if name in _FRACTIONS:
            fraction = f"{self._term()}/{self._term()}"
            if self._next_is("^"):
                return f"({fraction})^{self._term()}"
            return f"{fraction} "
        if name == "sqrt":
            degree = self.plain("]").strip() if self._next_is("[") else "2"
            sign = {"2": "√", "3": "∛", "4": "∜"}.get(degree)
            return f"{sign}{self._term()} " if sign else f"{self._term()}^(1/{degree})"
        if name in ("binom", "dbinom"):
            return f" C({self._argument()}, {self._argument()})"
        if name == "not":
            return f" {unicodedata.normalize('NFC', self._argument() + chr(0x338))} "
        if name in _TEXT:
            was_text, self._is_text = self._is_text, True
            text, self._is_text = self._argument(), was_text
            return f" {text} "
        if name in _LAYOUT_WITH_ARGUMENT:
            argument = self._argument()
            if name == "begin":
                self._is_matrix = "matrix" in argument or argument == "array"
            if name == "begin" and argument == "array":
                self._argument()  # how its columns are aligned
            return " "
        if name in ("left", "right"):
            self._next_is(".")
        if name in _STYLES or name in _LAYOUT or name == "!":
            return ""
        if name in ("\\", "quad", "qquad"):
            return "; " if name == "\\" else " "
        if name.isalpha():  # such as sin and log
            return f" {name} "
        return name if name in ("%", "$", "&", "#") else {"{": "(", "}": ")"}.get(name, " ")


def plain_notation(source: str) -> str:
    text = " ".join(_Formula(source).plain().split())
    return regex.sub(r"(?<=\() | (?=[),;^]|\.(?!\d))", "", text).strip("; ")


def read_formula(reader: Lookahead) -> str | None:
    """The formula that starts here, if one does, in plain notation."""
    opener = reader.peek() + reader.peek(1)
    if opener in _CLOSERS:
        length = _displayed(reader, _CLOSERS[opener])
        return plain_notation(reader.take_many(length)[2:-2]) if length else None
    if opener[0] == "$":
        length = _between_dollars(reader)
    elif found := reader.match(_ENVIRONMENT):
        length = reader.distance_past(f"\\end{{{found['name']}}}", LONGEST_WAIT) or 0
    else:
        length = _bare_command(reader)
    return plain_notation(reader.take_many(length)) if length else None


def _displayed(reader: Lookahead, closer: str) -> int:
    """The length of a formula with two-character delimiters, or 0. Those also serve as prices and as escapes."""
    source, opener = "", reader.peek() + reader.peek(1)
    while not source.endswith(closer) or source.endswith("\\\\]"):
        if len(source) >= LONGEST_WAIT or (character := reader.peek(2 + len(source))) == END:
            return 0
        source += character
        if opener != closer and source.endswith(opener) and source[-3:-2] != "\\":  # they do not nest
            return 0
        if source.endswith((". ", "! ", "? ", "\n\n")) and not _NOTATION.search(source) and source.strip():
            return 0
    body = source[:-2]
    is_prose = not _NOTATION.search(body) and regex.search(r"\p{L}{3}|^\W*$|^\d+$" if closer != "$$" else _WORD, body)
    return 0 if (is_prose and closer != "\\)") or not regex.search(r"\w", body) else len(source) + 2


def _between_dollars(reader: Lookahead) -> int:
    """The length of a formula between single dollar signs, or 0. It gives up early on what reads as a price."""
    if reader.last.isascii() and (reader.last.isalnum() or reader.last == "$"):
        return 0
    source, has_notation = "", False
    while (character := reader.peek(1 + len(source))) != "$" or source.endswith("\\"):
        source += character
        has_notation = has_notation or bool(_NOTATION.match(character))
        if character in (END, "\n") or len(source) >= LONGEST_WAIT or source.endswith((". ", "? ", "。")):
            if not source.endswith("\\right. "):
                return 0
        elif not has_notation:
            exclaims = character == "！" or (source.endswith("! ") and not _FACTORIAL.fullmatch(source))
            if exclaims or len(source) > 80 or (character in " ,;:).!?" and _is_price(source)):
                return 0
    after = reader.peek(2 + len(source))
    if not source.strip() or after.isdigit() or after == "{" or (source[0] == " ") != (source[-1] == " "):
        return 0
    if _CURRENCY_END.search(source) and after == " " and reader.peek(3 + len(source)).isdigit():  # $5, R$ 4
        return 0
    if source[0] == " " and not (has_notation or regex.fullmatch(r" \p{L} ", source)):
        return 0
    if after.isascii() and after.isalpha() and not source[-1].isalnum() and source[-1] != "}":  # $HOME/$USER
        return 0
    return 0 if source[-1] in "(/-–" and not has_notation else len(source) + 2


def _is_price(source: str) -> bool:
    return source.lstrip(" .")[:1].isdigit() and bool(_WORD.search(source))


def _bare_command(reader: Lookahead) -> int:
    """The length of a known command with no delimiters, its arguments included, or 0. Paths have backslashes too."""
    if reader.last.isalpha() or reader.last in ":.\\" or not (found := reader.match(_COMMAND)):
        return 0
    if found["name"] not in _KNOWN or found[0][-1] == "\\":
        return 0
    length, depth = len(found[0]) - 1, 0
    while (character := reader.peek(length)) in ("{", "[") or depth:
        if character in (END, "\n") or length >= _LONGEST_COMMAND:
            return 0
        length, depth = length + 1, depth + (character in "{[") - (character in "}]")
    return length
