"""The numbers of a list's items, as a page shows them."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from qtts.books.styles import Style

_LIST_TYPES = {"decimal": "1", "lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A"}
_LIST_TYPES |= {"lower-roman": "i", "upper-roman": "I", "none": "", "disc": "", "circle": "", "square": ""}
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def _integer(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"\s*[+-]?\d{1,9}\s*", text) else default


def _counter(number: int, list_type: str) -> str:
    """As HTML writes it for `<ol type>`."""
    text = ""
    if list_type in ("a", "A") and number > 0:
        while number:
            number, letter = divmod(number - 1, 26)
            text = chr(ord("a") + letter) + text
    elif list_type in ("i", "I") and 0 < number < 4000:
        for letters, value in _ROMAN.items():
            times, number = divmod(number, value)
            text += letters * times
    return (text.upper() if list_type.isupper() else text) or str(number)


def item_labels(ordered: Element, items: list[Element], styles: dict[Element, Style]) -> Iterator[tuple[Element, str]]:
    step = -1 if "reversed" in ordered.attrib else 1
    number = _integer(ordered.get("start"), 1 if step > 0 else len(items))
    for item in items:
        number, list_type = _integer(item.get("value"), number), "1"
        for element in (ordered, item):
            list_type = element.get("type", list_type)
            for word in styles.get(element, {}).get("list-style-type", "").split():
                list_type = _LIST_TYPES.get(word, list_type)
        if list_type:
            yield item, f"{_counter(number, list_type)}. "
        number += step
