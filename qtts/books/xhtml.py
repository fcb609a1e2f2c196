"""What a narrator would read of an XHTML or SVG document."""

import re
from xml.etree.ElementTree import Element

from qtts.books import marks
from qtts.books.mathml import formula_text
from qtts.books.prose import BETWEEN_LIKE, BETWEEN_NUMBERS, BETWEEN_WORDS, NOT_IN_A_WORD, Block, Prose
from qtts.books.styles import Style
from qtts.books.tree import roles, text_of

_SILENT = {"head", "title", "script", "style", "nav", "rt", "rp", "rtc", "template", "datalist", "desc", "metadata"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = _HEADINGS | set(
    """address article aside blockquote body caption center dd details dialog div dl dt fieldset figcaption figure
    footer form header hgroup legend li main menu ol p pre section summary table tr ul""".split()  # noqa: SIM905
)
# Each is drawn in a box of its own, so the words on its two sides are apart.
_BOXES = set(
    """audio button canvas embed foreignobject iframe img input label meter object option progress select svg text
    textarea textpath video""".split()  # noqa: SIM905
)
_NOTES = {"footnote", "endnote", "rearnote", "note", "footnotes", "endnotes", "rearnotes"}
_INITIAL = re.compile(r"""["'“‘«„¿¡(—]? ?[^\W\d_]['’]?""")
_DESCRIBED_INITIAL = re.compile(r"""(?:(?i:drop ?cap|initial|capital|letter|decorative|ornate)\W+)+([A-ZÀ-Þ])\W*""")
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


def _is_numerator(element: Element, following: list[Element]) -> bool:
    """As in `<sup>3</sup>/<sub>4</sub>`."""
    tail = (element.tail or "").strip() or "".join(map(text_of, following))[:1]
    return tail.startswith("⁄") or (tail == "/" and any(each.tag == "sub" for each in following))


class _Reader:
    def __init__(self, styles: dict[Element, Style]) -> None:
        self._styles, self.prose = styles, Prose()
        self._labels: dict[Element, str] = {}
        self._is_preformatted = self._is_invisible = self._in_svg = False
        self._height = ""

    def _style(self, element: Element, name: str) -> str:
        own = element.get(name, "") if self._in_svg else ""
        return self._styles.get(element, {}).get(name, own)

    def _is_raised(self, element: Element) -> bool:
        return element.tag == "sup" or self._style(element, "vertical-align") == "super"

    def _is_hidden(self, element: Element) -> bool:
        if element.tag in ("html", "body"):  # a script shows it
            return False
        display = self._style(element, "display")
        return display == "none" or (not display and element.get("hidden", "until-found") != "until-found")

    def _is_note_mark(self, element: Element) -> bool:
        is_raised = self._is_raised(element) or (element.tag == "a" and any(map(self._is_raised, element.iter())))
        return marks.is_note_mark(element, is_raised)

    def _write(self, text: str | None) -> None:
        if text and self._is_invisible:
            self.prose.gap(BETWEEN_WORDS)
        elif text:
            self.prose.write(text if self._is_preformatted else re.sub(r"\s+", " ", text))

    def _contents(self, element: Element) -> None:
        was = self._is_preformatted, self._is_invisible, self._in_svg
        self._is_preformatted |= element.tag == "pre"
        self._in_svg |= element.tag == "svg"
        if element.tag not in ("html", "body") and (visibility := self._style(element, "visibility")):
            self._is_invisible = visibility in ("hidden", "collapse")
        self._write(element.text)
        for at, child in enumerate(element):
            self.read(child, element[at + 1 : at + 3])
            self._write(child.tail)
        if self._is_invisible:
            self.prose.gap(BETWEEN_WORDS)
        self._is_preformatted, self._is_invisible, self._in_svg = was

    def _apart(self, element: Element, prose: Prose) -> list[Block]:
        outer, self.prose = self.prose, prose
        self._contents(element)
        self.prose = outer
        return prose.finish()

    def read(self, element: Element, following: list[Element]) -> None:
        tag, prose = element.tag, self.prose
        if tag in _SILENT:
            return
        if tag == "ol":
            self._number_items(element)
        if prose.kind != "note" and _NOTES.intersection(roles(element)) and tag not in ("a", "sup"):
            self._note(element)
        elif marks.is_page_number(element):
            is_spaced = re.search(r"^\s|\s$", "".join(element.itertext())) or tag in _BLOCKS
            prose.gap(BETWEEN_WORDS if is_spaced else NOT_IN_A_WORD)  # a page can end within a word
        elif self._is_hidden(element):
            if not prose.before and tag not in _BLOCKS and _INITIAL.fullmatch(text := text_of(element)):
                prose.initial(text)  # a picture shows it
            prose.gap(BETWEEN_WORDS if tag in _BLOCKS or tag == "br" else NOT_IN_A_WORD)
        elif self._is_note_mark(element):
            if not prose.before.strip() and re.search(r"\d", text := text_of(element)):  # the note's own number
                self._write(f"{text.strip('[]()')} ")
            prose.gap(BETWEEN_WORDS)
        elif initial := self._initial(element):
            prose.initial(initial)
        elif self._is_raised(element) and tag not in _BLOCKS:
            self._superscript(element, following)
        else:
            self._laid_out(element)

    def _note(self, element: Element) -> None:
        """It is read even if hidden, which is how a book makes it pop up."""
        note = Prose()
        note.kind, note.label = "note", self._labels.get(element, "")
        self.prose.add_notes(self._apart(element, note))
        self.prose.gap(BETWEEN_WORDS)

    def _initial(self, element: Element) -> str | None:
        if element.tag == "img":
            text = element.get("alt", "").strip()
            if described := _DESCRIBED_INITIAL.fullmatch(text):
                return described[1]
        elif self._style(element, "float") == "left":
            text = text_of(element)
        else:
            return None
        return text if _INITIAL.fullmatch(text) else None

    def _superscript(self, element: Element, following: list[Element]) -> None:
        text = " ".join(block.text for block in self._apart(element, Prose()))
        if _is_numerator(element, following):
            self.prose.gap(BETWEEN_WORDS)
            self.prose.write(text)
            element.tail = (element.tail or "").replace("⁄", "/")
            return
        if text:
            self.prose.write(marks.superscript(self.prose.before, text) or "")
            self.prose.gap(BETWEEN_WORDS)
        if "".join(element.itertext())[-1:].isspace():
            self.prose.write(" ")

    def _number_items(self, ordered: Element) -> None:
        items = [child for child in ordered if child.tag == "li" and not self._is_hidden(child)]
        step = -1 if "reversed" in ordered.attrib else 1
        number = _integer(ordered.get("start"), 1 if step > 0 else len(items))
        for item in items:
            number, list_type = _integer(item.get("value"), number), "1"
            for element in (ordered, item):
                list_type = element.get("type", list_type)
                for word in self._style(element, "list-style-type").split():
                    list_type = _LIST_TYPES.get(word, list_type)
            if list_type:
                self._labels[item] = f"{_counter(number, list_type)}. "
            number += step

    def _laid_out(self, element: Element) -> None:
        tag, prose, display = element.tag, self.prose, self._style(element, "display")
        if tag == "math":
            prose.gap(BETWEEN_WORDS)
            self._write(f" {formula_text(element)} " if element.get("display") == "block" else formula_text(element))
            prose.gap(BETWEEN_WORDS)
        elif tag == "switch":  # it holds one thing in several forms
            forms = [each for each in element if each.tag != "case" or each.find("math") is not None]
            for form in [each for each in forms if text_of(each)][:1]:
                self.read(form, [])
        elif tag == "br":
            prose.write("\n")
        elif tag == "hr":
            prose.end_paragraph()
            prose.write("---")
            prose.end_paragraph()
        elif tag in ("td", "th"):
            prose.separate(", ")
            self._contents(element)
        elif tag in _BLOCKS:
            self._block(element)
        elif display in ("block", "list-item", "flex", "grid", "table", "table-row"):
            prose.write(" ")
            self._contents(element)
            prose.write(" ")
        else:
            self._inline(element, display)

    def _block(self, element: Element) -> None:
        prose, kind = self.prose, self.prose.kind
        prose.end_paragraph()
        if element.tag in _HEADINGS and kind != "note":
            prose.kind = "heading"
        prose.label += self._labels.get(element, "")
        self._contents(element)
        prose.end_paragraph()
        prose.kind = kind
        if element in self._labels:
            prose.label = ""

    def _inline(self, element: Element, display: str) -> None:
        gap, is_placed = None, self._style(element, "position") == "absolute"
        if element.tag in _BOXES or display == "table-cell" or (element.tag == "tspan" and self._is_new_line(element)):
            gap = BETWEEN_WORDS
        elif element.tag == "sub" or self._style(element, "vertical-align") == "sub":
            gap = BETWEEN_LIKE
        elif is_placed or self._style(element, "float") in ("left", "right"):
            gap = NOT_IN_A_WORD
        elif display == "inline-block":
            gap = BETWEEN_NUMBERS
        if gap:
            self.prose.gap(gap)
        self._contents(element)
        if gap and element.tag != "tspan":
            self.prose.gap(gap)

    def _is_new_line(self, span: Element) -> bool:
        """In SVG. Drawing programs also place the pieces of one word, but at one height."""
        last, self._height = self._height, span.get("y", self._height)
        return self._height != last or span.get("dy", "0") != "0" or ("x" in span.attrib and "y" not in span.attrib)


def read_blocks(root: Element, styles: dict[Element, Style]) -> list[Block]:
    reader = _Reader(styles)
    reader.read(root, [])
    return reader.prose.finish()
