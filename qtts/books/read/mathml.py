"""MathML in the plain notation that people type, which the number speller reads: 10^8, 2 3/4, a × b."""

import re
import unicodedata
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from qtts.books.read.tree import text_of

_SILENT = {"annotation", "annotation-xml", "mphantom", "none", "mprescripts"}
_STACKED = {"msub", "munder", "mover", "mmultiscripts"}
_SIGNS = {"-": "−", "*": "×", "∗": "×", "⋅": "×", "·": "×", "\u2061": "", "\u2062": "", "\u2063": ",", "\u2064": ""}
_ATOM = re.compile(r"[−+-]?(?:\d+(?:[.,]\d+)?|[^\W\d_]+|\S)|\([^()]*\)")
_PLACEHOLDER = re.compile(
    r"(?i)(?:math(?:ml)?|equation|expression|formula|image|[\W\d])*|.*\b(?:alt|alternative) ?text\b.*"
)
# Content MathML names its operators.
_INFIX = {"plus": "+", "minus": "−", "times": "×", "divide": "÷", "eq": "=", "neq": "≠"}
_INFIX |= {"lt": "<", "gt": ">", "leq": "≤", "geq": "≥"}


def grouped(text: str) -> str:
    return text if not text or _ATOM.fullmatch(text) else f"({text})"


def _row(parts: list[str]) -> str:
    words: list[str] = []
    parts = list(filter(None, parts))
    for before_last, last, part in zip(["", "", *parts], ["", *parts], parts, strict=False):
        is_signed = last in ("−", "+") and (not before_last or before_last in "=<>≤≥≠≈([{,;×÷+−")
        is_decimal = last == "." and before_last[-1:].isdigit() and part[0].isdigit()
        if last and not (is_signed or is_decimal or last in "([{" or part in ")]},;.!%′″°"):
            words.append(" ")
        words.append(part)
    return "".join(words)


def power(base: str, exponent: str) -> str:
    if exponent == "∘" or not exponent.strip("′″'°*† "):
        return base + exponent.replace("∘", "°")
    return f"{base}^{grouped(exponent)}" if base else exponent


def fraction(above: str, below: str) -> str:
    return f"{above}/{below}" if above.isdecimal() and below.isdecimal() else f"{grouped(above)} ÷ {grouped(below)}"


def _children(element: Element) -> list[str]:
    parts = [_notation(child) for child in element]
    for at in range(1, len(parts) - 1):
        if element[at].text == "\u2062" and parts[at - 1][-1:].isdigit() and parts[at + 1][:1].isdigit():
            parts[at] = "×"  # the sign is invisible, and the two numbers would run together
    return parts


def _terms(row: Element, parts: list[str]) -> Iterator[str]:
    """Converters from TeX give each digit of a number an element of its own, and an exponent only the last digit."""
    yield (row.text or "").strip()
    digits: list[str] = []
    for child, part in zip(row, parts, strict=True):
        first = child[0] if child.tag == "msup" and len(child) else child
        if digits and first.tag != "mn":
            yield "".join(digits)
            digits.clear()
        digits.append(part)
        tail = (child.tail or "").strip()
        if tail or child.tag != "mn" or (len(part) > 1 and "." not in part):
            yield from ("".join(digits), tail)
            digits.clear()
    yield "".join(digits)


def _notation(element: Element) -> str:
    if element.tag in _SILENT:
        return ""
    if element.tag in ("mi", "mn", "mo", "mtext", "ms", "ci") or len(element) == 0:
        text = text_of(element) or element.get("alt", "")
        if element.tag == "mi":  # bold and italic letters have code points of their own
            return unicodedata.normalize("NFKC", text)
        return _SIGNS.get(text, text)
    parts = _children(element)
    match element.tag, parts:
        case "mfrac", [above, below]:
            is_binomial = re.fullmatch(r"0+\.?0*[a-z]*", element.get("linethickness", ""))
            return f"{above}, {below}" if is_binomial else fraction(above, below)
        case "msup", [base, exponent]:
            return power(base if element[0].tag == "msub" or base.endswith(")") else grouped(base), exponent)
        case "msubsup", [base, below, above]:
            return _row([base, below, ",", above]) if base in "∫∑∏" else power(_row([base, below]), above)
        case "munderover", [base, below, above]:
            return _row([base, below, ",", above, ","])
        case "msqrt", _:
            return f"√{grouped(_row(list(_terms(element, parts))))}"
        case "mroot", [base, index]:
            return power(grouped(base), fraction("1", index))
        case "mfenced", _:
            separator = element.get("separators", ",").strip()[:1]
            inside = [each for part in parts for each in (separator, part)][1:]
            return _row([element.get("open", "("), *inside, element.get("close", ")")])
        case "mtable" | "mstack" | "mlongdiv", _:
            return "; ".join(filter(None, parts))
        case "mtr" | "mlabeledtr", _:  # cells are either a matrix's entries or the two sides of an equation
            return re.sub(r",? ([=<>≤≥+−]),? ", r" \1 ", ", ".join(filter(None, parts)))
        case "maction", [shown, *_]:
            return shown
        case "apply", [_, base, exponent] if element[0].tag == "power":
            return power(grouped(base), exponent)
        case "apply", [name, *operands]:
            if not (sign := _INFIX.get(element[0].tag)):
                return f"{name or element[0].tag}({', '.join(operands)})"
            operands = operands if sign in "=≠<>≤≥" else [grouped(each) for each in operands]
            return sign + operands[0] if len(operands) == 1 else f" {sign} ".join(operands)
    return _row(parts if element.tag in _STACKED else list(_terms(element, parts)))


def formula_text(math: Element) -> str:
    """Give a formula's `alttext` if that is words, and not TeX or a placeholder, or else its plain notation."""
    alternative = " ".join(math.get("alttext", "").split())
    is_words = re.search(r"[^\W\d]{3}", alternative) and not re.search(r"[\\{}^_$=<>]", alternative)
    if is_words and not _PLACEHOLDER.fullmatch(alternative[:200]):
        return alternative
    return _notation(math) or alternative
