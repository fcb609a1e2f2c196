"""What a narrator would read of a tree of HTML or SVG, as blocks."""

import itertools
import re
from collections.abc import Container, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import regex

from qtts.books.document import Block, Kind, Link
from qtts.books.read.mathml import formula_text, grouped
from qtts.books.read.tree import BLOCKS, HEADINGS, Style, language_of, place, roles, text_of

FURNITURE = "not the article"
# What a narrator skips, by its name in EPUB's vocabularies.
MATTER = {"toc": "contents", "toc-brief": "contents", "loi": "list of illustrations", "lot": "list of tables"}
MATTER |= {"imprint": "imprint", "colophon": "colophon", "copyright-page": "copyright page", "index": "index"}
MATTER |= dict.fromkeys(["notes", "footnotes", "endnotes", "rearnotes"], "notes")
_GUTENBERG = {"pg-header": "Project Gutenberg's header", "pg-footer": "Project Gutenberg's licence"}
_DIVISIONS = {"part": "part", "volume": "part", "division": "part", "chapter": "chapter"}
_NOTES = {"footnote", "endnote", "rearnote"}
_MAYBE_NOTE = re.compile(r"(?i)(?:^|\s)(?:(?:foot|end)[_-]?note\w*|foot|fn|note)(?:\s|$)")
_VERSE_ROLES = {"z3998:verse", "z3998:poem", "z3998:song", "z3998:hymn", "z3998:lyrics"}
_VERSE_NAME = re.compile(r"(?i)(?:^|[\s_-])(?:poem|poetry|verse|stanza|line-?group|lg|line-?block)(?![a-z])")
_LINE_NAME = re.compile(r"(?i)(?:^|\s)(?:(?:verse|poem|poetry)?[_-]?line\d*|l|i\d+)(?:\s|$)")
_KINDS: dict[str, Kind] = {"li": "item", "tr": "row", "figcaption": "caption", "caption": "caption"}
_LONGEST_LINE = 120  # characters of verse
_LINE_NUMBER = re.compile(r"(?<!\s)[^\S\n]{3,}(\d{1,5})[^\S\n]*(?=\n)")

_SILENT = {"title", "script", "style", "rt", "rp", "rtc", "template", "datalist", "desc", "metadata"}
# Each is drawn in a box of its own, so the words on its two sides are apart.
_BOXES = set(
    """audio button canvas embed foreignobject iframe img input label meter object option progress select svg text
    textarea textpath video""".split()  # noqa: SIM905
)
_ENDS_A_WORD = re.compile(r"""[a-z]{3}[.,;:!?"”’]*$""")
_INITIAL = re.compile(r"""["'“‘«„¿¡(—]? ?[^\W\d_]['’]?""")
_DESCRIBED_INITIAL = re.compile(r"""(?:(?i:drop ?cap|initial|capital|letter|decorative|ornate)\W+)+([A-ZÀ-Þ])\W*""")


_LONGEST = 40  # characters; a label on more than this is a slip, and what it holds is read
_PAGE_NAME = re.compile(r"(?i)(?:^|[\s_-])(?:(?:page|pg|line)[_-]?(?:num(?:ber)?|no|break|marker)|lnum|folio)(?:\s|$)")
_PAGE_ID = re.compile(r"(?i)(?:page|pg)[_-]?(?:\d+|[ivxlc]+)")
_PAGE = re.compile(r"(?i)\W*(?:(?:page|pg|p|seite|s|pág(?:ina)?|pag(?:ina)?|blz)\b\W*)?(?:\d+[a-z]?|[ivxlc]+)\W*")
_NOTE_NAME = re.compile(r"(?i)(?:foot|end)[_-]?note|note[_-]?ref|\bfn")
_ONE_MARK = r"(?>(?:(?:note|fn|n|注)\.? ?)?\d+(?:\.\d+)?[a-z]?|[ivxlc]+|[a-z])"
_MARKS = re.compile(rf"(?i)\W*{_ONE_MARK}(?:[\s,;–\[\]()-]+{_ONE_MARK})*\W*|\W+")
_SET_OFF = re.compile(r"\[.*\]|[*†‡§¶↩↑\ufe0e\ufe0f]+")
_NUMBER = re.compile(r"\(?\d{1,4}\)?")
_ORDINAL = re.compile(r"(?i)st|nd|rd|th|d|e|er|re|ère|[eè]me|nde?|de|ste|te|(?:e|er|re|[eè]me|o|a)s|[ºª°]")
_UNIT = re.compile(r"(?:\d ?|/)(?:[kcdmµ]?m|ft|in|yd|mi|s)$")

_LIST_TYPES = {"decimal": "1", "lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A"}
_LIST_TYPES |= {"lower-roman": "i", "upper-roman": "I", "none": "", "disc": "", "circle": "", "square": ""}
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}

LINE_END = "\v"  # it ends a line, but makes no empty one beside a `<br>`

# Where a space is due, as patterns for the two characters that would meet. Some scripts have no spaces.
_LETTER = r"[\p{L}\p{N}--\p{Han}--\p{Hiragana}--\p{Katakana}--\p{Thai}]"
BETWEEN_WORDS = regex.compile(rf"(?V1)[{_LETTER}.,;:!?…)\]”»%][{_LETTER}(“«$€£√−]")
NOT_IN_A_WORD = regex.compile(r"[\p{N}.,;:!?][\p{L}\p{N}]|\p{L}\p{N}|\p{Ll}\p{Lu}")
BETWEEN_LIKE = regex.compile(r"\p{N}\p{N}|\p{L}\p{L}")
BETWEEN_NUMBERS = regex.compile(r"\p{N}\p{N}")


def _classes(element: Element) -> list[str]:
    return element.get("class", "").lower().split()


def _matter_of(element: Element) -> str:
    by_role = next((MATTER[role] for role in roles(element) if role in MATTER), "")
    by_class = "notes" if {"footnotes", "endnotes"}.intersection(_classes(element)) else ""
    return by_role or _GUTENBERG.get(element.get("id", "")) or by_class


def _is_note(element: Element, is_block: bool) -> bool:
    if element.tag in ("a", "sup"):
        return False
    return bool(_NOTES.intersection(roles(element))) or (is_block and "footnote" in _classes(element))


def _may_be_note(element: Element) -> bool:
    """It is one if something cites it. Books give these names to tips and warnings too."""
    return (
        "note" in roles(element) or element.tag in ("aside", "li") or bool(_MAYBE_NOTE.search(element.get("class", "")))
    )


def _is_verse(element: Element) -> bool:
    return bool(_VERSE_ROLES.intersection(roles(element)) or _VERSE_NAME.search(element.get("class", "")))


def _is_line(element: Element) -> bool:
    return bool(_LINE_NAME.search(element.get("class", "")))


def _is_one_line(element: Element, styles: dict[Element, Style], in_verse: bool) -> bool:
    """Whether an element is a line of verse, and not a stanza or prose."""

    def is_drawn_as_block(each: Element) -> bool:
        return styles.get(each, {}).get("display") == "block"

    if element.tag == "span":
        return in_verse and (_is_line(element) or is_drawn_as_block(element))
    if element.tag not in ("p", "div") or not (in_verse or _is_line(element) or _is_verse(element)):
        return False
    _, *inner = element.iter()
    if inner and inner[-1].tag == "br" and not (inner[-1].tail or "").strip():
        inner.pop()
    has_lines = any(each.tag in BLOCKS or each.tag == "br" or _is_line(each) for each in inner)
    return not has_lines and sum(map(is_drawn_as_block, inner)) < 2 and len(text_of(element)) <= _LONGEST_LINE


def _drop_line_numbers(preformatted: Element) -> None:
    """They stand apart at the end of every fifth or tenth line, unlike the figures of a table."""
    text = "".join(preformatted.itertext())
    numbers = [int(each) for each in _LINE_NUMBER.findall(text)]
    lines = sum(bool(line.strip()) for line in text.split("\n"))
    is_counting = all(number % 5 == 0 for number in numbers) and numbers == sorted(set(numbers))
    if is_counting and len(numbers) * 4 <= lines:
        for each in preformatted.iter():
            each.text = _LINE_NUMBER.sub("", each.text or "")
            if each is not preformatted:
                each.tail = _LINE_NUMBER.sub("", each.tail or "")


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


def _item_labels(ordered: Element, items: list[Element], styles: dict[Element, Style]) -> Iterator[tuple[Element, str]]:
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


def _is_page_number(element: Element) -> bool:
    """Or a line number, in verse."""
    is_labelled = "pagebreak" in roles(element)
    has_id = element.tag in ("a", "span") and _PAGE_ID.fullmatch(element.get("id", ""))
    if not (is_labelled or has_id or _PAGE_NAME.search(element.get("class", ""))):
        return False
    text = text_of(element)
    is_label = is_labelled and len(text.split()) < 3
    return len(text) <= _LONGEST and bool(is_label or _PAGE.fullmatch(text))


def _is_note_mark(element: Element, is_raised: bool) -> bool:
    """A link to a note or back from one. `is_raised` is whether it, or all that it holds, is a superscript."""
    labels = set(roles(element))
    is_labelled = bool(labels & {"noteref", "backlink", "referrer"})
    if not (is_labelled or is_raised or element.tag == "a"):
        return False
    text = text_of(element)
    if len(text) > _LONGEST or not (_MARKS.fullmatch(text) or "backlink" in labels):
        return False
    links = (link.get("href", "") for link in element.iter("a"))
    is_linked = any("#" in address or (address and ":" not in address) for address in links)
    is_named = bool(_NOTE_NAME.search(element.get("class", "")))
    is_set_off = bool(_SET_OFF.fullmatch(text))
    return is_labelled or (is_linked and (is_raised or is_named or is_set_off)) or (is_raised and is_named)


def _is_number_link(element: Element) -> bool:
    """It may be a note's mark, or lead to a page or a chapter."""
    return element.tag == "a" and "#" in element.get("href", "") and bool(_NUMBER.fullmatch(text_of(element)))


def superscript(before: str, text: str) -> str | None:
    """What to add to the text `before` it: an ending, a power, or a word of its own. None for a note's mark."""
    last, word = before[-1:], re.split(r"[\W\d_]", before)[-1]
    is_numbers = re.fullmatch(r"\d+(?:[,–-] ?\d+)*", text)
    if before.strip() and _SET_OFF.fullmatch(text):
        return None
    if text in ("o", "a") and (re.search(r"\d\.?$", before) or word in ("n", "N")):
        return "º" if text == "o" else "ª"
    if not re.search(r"\w", text) or (last.isdigit() and _ORDINAL.fullmatch(text)):
        return text
    if text.isalpha() and word and (len(text) > 1 or word[0].isupper()) and word not in ("e", "x"):  # Mme, XIXe
        return "™" if text == "TM" else text
    if re.search(r"[$€£] ?\d+$", before) and re.fullmatch(r"\d\d", text):
        return f".{text}"
    if text in ("2", "3") and _UNIT.search(before):
        return "²" if text == "2" else "³"
    if is_numbers and (re.search(r"""[.,;:!?…"”’»]$""", before) or (len(word) > 3 and text not in ("2", "3"))):
        return None
    if last.isalnum() or last in (")", "]"):
        return f"^{grouped(text.replace('–', '−'))}"
    return f" {text}"


def _is_numerator(element: Element, following: list[Element]) -> bool:
    """As in `<sup>3</sup>/<sub>4</sub>`."""
    tail = (element.tail or "").strip() or "".join(map(text_of, following))[:1]
    return tail.startswith("⁄") or (tail == "/" and any(each.tag == "sub" for each in following))


def _space(run: re.Match[str]) -> str:
    return "\n" if "\n" in run[0] or LINE_END in run[0] else " "


class _Prose:
    """It gathers text into blocks, such that no words run together."""

    def __init__(self, context: Block) -> None:
        self.blocks: list[Block] = []
        self.context = context  # what the elements that are open make of a block
        self.anchors: list[str] = []  # of this paragraph so far
        self.links: list[Link] = []
        self.division, self.is_verse = "", False
        self.before = ""  # the end of this paragraph so far
        self.label = ""  # a list item's number, which waits for the item's first words
        self._parts: list[str] = []
        self._separator = ""
        self._gap: regex.Pattern[str] | None = None
        self._initial, self._is_initial_apart = "", False
        self._asides: list[Block] = []

    def write(self, text: str) -> None:
        if self._separator:
            if not text.strip():
                return
            text, self._separator = self._separator + text.lstrip(), ""
        if not text or (text.isspace() and not self._parts and (not self._initial or self._is_initial_apart)):
            return
        if self._initial:
            text = self._with_initial(text)
        if self.label:
            text, self.label = self.label + text, ""
        if self._gap and self._gap.fullmatch(self.before[-1:] + text[0]):
            text = f" {text}"
        self._parts.append(text)
        self.before, self._gap = (self.before + text)[-40:], None

    def gap(self, where: regex.Pattern[str]) -> None:
        """A space, if the characters on its two sides turn out to match."""
        if self._gap is not BETWEEN_WORDS:
            self._gap = where

    def initial(self, letter: str) -> None:
        """A drop cap, which may stand in a box of its own before its paragraph."""
        if self._parts:
            self.write(letter)
        elif self._initial != letter:
            self._initial, self._is_initial_apart = self._initial + letter, False

    def _with_initial(self, text: str) -> str:
        initial, self._initial = self._initial, ""
        if not self._is_initial_apart:
            return initial + text
        text = text.lstrip()
        if text.startswith(initial):  # the paragraph has the letter too
            return text
        return f"{initial} {text}" if text[:2].istitle() and text[1:2].islower() else initial + text

    def separate(self, mark: str) -> None:
        """Between table cells, where a space alone would make one number of 12 and 345."""
        if last := self.before.rstrip()[-1:]:
            while self._parts[-1].isspace():
                self._parts.pop()
            self._parts[-1] = self._parts[-1].rstrip()
            self._separator = " " if last in ".,;:!?" else mark

    def add_asides(self, asides: list[Block]) -> None:
        """They follow the paragraph that they stood in."""
        self._asides += asides

    def end_paragraph(self) -> None:
        whole = "".join(self._parts)
        for part in [whole] if self.context.kind == "heading" else re.split(r"\n[^\S\n]*\n", whole):
            if text := re.sub(r"\s+", _space, part).strip():
                block = replace(self.context, text=text, anchors=tuple(self.anchors), links=tuple(self.links))
                block.role = block.role or self.division
                if self.is_verse and block.kind not in ("heading", "note"):
                    block.kind = "verse"
                self.blocks.append(block)
                self.anchors, self.links, self.division, self.is_verse = [], [], "", False
        self.blocks += self._asides
        self._parts, self._asides, self.before, self._separator = [], [], "", ""
        self._is_initial_apart = True

    def finish(self) -> list[Block]:
        initial, self._initial = self._initial, ""
        self.write(initial)
        self.end_paragraph()
        return self.blocks


class _Reader:
    def __init__(
        self, styles: dict[Element, Style], path: str, anchors: list[str], furniture: Container[Element]
    ) -> None:
        self._styles, self._path, self._top = styles, path, place(path, "")
        self.prose = _Prose(Block("paragraph", ""))
        self._furniture = furniture
        self._anchors, self._division = anchors, ""  # they wait for the next words
        self._groups = itertools.count(1)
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
        if _ENDS_A_WORD.search(self.prose.before) and _is_number_link(element):
            return True
        is_raised = self._is_raised(element) or (element.tag == "a" and any(map(self._is_raised, element.iter())))
        return _is_note_mark(element, is_raised)

    def _add_anchors(self, element: Element) -> None:
        names = element.get("id"), element.get("name") if element.tag == "a" else None
        self._anchors += [self._top + name for name in names if name]

    def _settle(self) -> None:
        """Gives this paragraph what waited for words."""
        self.prose.anchors += self._anchors
        self.prose.division, self._division = self.prose.division or self._division, ""
        self._anchors.clear()

    def _link(self, link: Element, is_mark: bool) -> None:
        if link.tag != "a" or not (address := link.get("href")) or re.match(r"\w+:", address):
            return
        label, labels = text_of(link), set(roles(link))
        is_back = labels & {"backlink", "referrer"} or label[:1] in ("↩", "↑") or not self.prose.before.strip()
        self.prose.links.append(
            Link(place(self._path, address), label, "noteref" in labels or (is_mark and not is_back))
        )

    def _pass_over(self, element: Element) -> None:
        for each in itertools.islice(element.iter(), 1, None):
            self._add_anchors(each)

    def _write(self, text: str | None) -> None:
        if text and self._is_invisible:
            self.prose.gap(BETWEEN_WORDS)
        elif text:
            if not text.isspace():
                self._settle()
            self.prose.write(text if self._is_preformatted else re.sub(r"\s+", " ", text))

    def _contents(self, element: Element) -> None:
        was = self._is_preformatted, self._is_invisible, self._in_svg
        self._is_preformatted |= element.tag == "pre"
        self._in_svg |= element.tag == "svg"
        if element.tag not in ("html", "body") and (visibility := self._style(element, "visibility")):
            self._is_invisible = visibility in ("hidden", "collapse")
        if element.tag == "pre" and not was[0]:
            _drop_line_numbers(element)
        self._write(element.text)
        for at, child in enumerate(element):
            self.read(child, element[at + 1 : at + 3])
            self._write(child.tail)
        if self._is_invisible:
            self.prose.gap(BETWEEN_WORDS)
        self._is_preformatted, self._is_invisible, self._in_svg = was

    def _apart(self, element: Element, prose: _Prose) -> list[Block]:
        outer, self.prose = self.prose, prose
        self._contents(element)
        self.prose = outer
        return prose.finish()

    def read(self, element: Element, following: list[Element]) -> None:
        tag, prose = element.tag, self.prose
        self._add_anchors(element)
        matter = _matter_of(element) if tag in BLOCKS else None
        is_furniture = element in self._furniture and not (matter or prose.context.role)
        if tag in _SILENT or (tag == "nav" and not (matter or element in self._furniture)):
            return
        if tag == "ol" and prose.context.role != "contents":
            items = [child for child in element if child.tag == "li" and not self._is_hidden(child)]
            self._labels.update(_item_labels(element, items, self._styles))
        if _is_note(element, tag in BLOCKS):
            self._aside(element, replace(prose.context, kind="note", level=0, group=next(self._groups)))
        elif matter == "notes" or ("note" in roles(element) and tag in BLOCKS):
            self._block(element)  # even if it is hidden, like a note
        elif _is_page_number(element):
            self._pass_over(element)
            is_spaced = re.search(r"^\s|\s$", "".join(element.itertext())) or tag in BLOCKS
            prose.gap(BETWEEN_WORDS if is_spaced else NOT_IN_A_WORD)  # a page can end within a word
        elif self._is_hidden(element):
            self._pass_over(element)
            if tag == "br" and prose.context.kind == "verse":
                prose.write(LINE_END)
            if not prose.before and tag not in BLOCKS and _INITIAL.fullmatch(text := text_of(element)):
                prose.initial(text)  # a picture shows it
            prose.gap(BETWEEN_WORDS if tag in BLOCKS or tag == "br" else NOT_IN_A_WORD)
        elif is_furniture:
            self._aside(element, Block("paragraph", "", role=FURNITURE))
        elif self._is_note_mark(element):
            self._pass_over(element)
            self._settle()
            for link in element.iter("a"):
                self._link(link, True)
            if not prose.before.strip() and re.search(r"\d", text := text_of(element)):  # the note's own number
                self._write(f"{text.strip('[]()')} ")
            prose.gap(BETWEEN_WORDS)
        elif initial := self._initial(element):
            prose.initial(initial)
        elif self._is_raised(element) and tag not in BLOCKS:
            self._superscript(element, following)
        else:
            self._link(element, False)
            self._laid_out(element)

    def _aside(self, element: Element, context: Block) -> None:
        """It follows the paragraph that it stands in. A note is read even if hidden, which is how it pops up."""
        aside = _Prose(context)
        aside.label = self._labels.get(element, "")
        self.prose.add_asides(self._apart(element, aside))
        if element.tag in BLOCKS and context.kind != "note":
            self.prose.end_paragraph()
        self.prose.gap(BETWEEN_WORDS)

    def _ruby(self, ruby: Element) -> None:
        """A reading is said only in place of a base that has no text, such as a picture of a rare character."""
        has_base, is_read = bool((ruby.text or "").strip()), False
        for child in ruby:
            if child.tag in ("rt", "rtc"):
                if not (has_base or is_read):
                    child.tag = "span"
                has_base, is_read = False, True
            elif child.tag != "rp":
                has_base, is_read = has_base or bool(text_of(child)), False
            has_base |= bool((child.tail or "").strip())
        self._contents(ruby)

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
        raised = self._apart(element, _Prose(Block("paragraph", "")))
        for block in raised:
            self.prose.anchors += block.anchors
            self.prose.links += block.links
            self._division = self._division or (block.role if block.role in _DIVISIONS else "")
        text = " ".join(block.text for block in raised)
        if _is_numerator(element, following):
            self.prose.gap(BETWEEN_WORDS)
            self.prose.write(text)
            element.tail = (element.tail or "").replace("⁄", "/")
            return
        if text:
            self.prose.write(superscript(self.prose.before, text) or "")
            self.prose.gap(BETWEEN_WORDS)
        if "".join(element.itertext())[-1:].isspace():
            self.prose.write(" ")

    def _laid_out(self, element: Element) -> None:
        tag, prose, display = element.tag, self.prose, self._style(element, "display")
        if tag == "math":
            prose.gap(BETWEEN_WORDS)
            self._write(f" {formula_text(element)} " if element.get("display") == "block" else formula_text(element))
            prose.gap(BETWEEN_WORDS)
        elif tag == "ruby":
            self._ruby(element)
        elif tag == "switch":  # it holds one thing in several forms
            forms = [each for each in element if each.tag != "case" or each.find("math") is not None]
            for form in [each for each in forms if text_of(each)][:1]:
                self.read(form, [])
        elif tag == "br":
            if prose.before.rstrip(f" {LINE_END}").endswith("\n") and not prose.context.level:
                prose.end_paragraph()
            prose.write("\n")
        elif tag == "hr":
            prose.end_paragraph()
            prose.blocks.append(replace(prose.context, kind="rule", text="", level=0))
        elif tag in ("td", "th"):
            prose.separate(", ")
            self._contents(element)
        elif _is_one_line(element, self._styles, in_verse=prose.context.kind == "verse"):
            self._line(element)
        elif tag in BLOCKS:
            self._block(element)
        elif display in ("block", "list-item", "flex", "grid", "table", "table-row"):
            prose.write(" ")
            self._contents(element)
            prose.write(" ")
        else:
            self._inline(element, display)

    def _line(self, element: Element) -> None:
        prose, context = self.prose, self.prose.context
        if any("stanza" in name or "first" in name for name in _classes(element)) or not text_of(element):
            prose.end_paragraph()
        prose.write(LINE_END)
        prose.context = context if context.kind in ("heading", "note") else replace(context, kind="verse")
        self._contents(element)
        prose.write(LINE_END)
        prose.context, prose.is_verse = context, True

    def _context_of(self, element: Element) -> Block:
        outer, matter = self.prose.context, _matter_of(element)
        is_group = _may_be_note(element) and not (outer.group and (outer.kind == "note" or element.tag == "li"))
        block = replace(outer, role=outer.role or matter, group=next(self._groups) if is_group else outer.group)
        if element.tag in HEADINGS and not (outer.kind == "note" and outer.group):
            block.kind, block.level = "heading", int(element.tag[1])
        elif outer.kind == "note" or matter == "notes":
            block.kind, block.level = "note", 0
        elif outer.level and element.tag == "p" and self.prose.blocks and self.prose.blocks[-1].level:
            block.kind, block.level = "paragraph", 0  # the heading was left open
        elif outer.kind not in ("heading", "verse"):
            is_code = element.tag == "pre" and element.find("code") is not None
            block.kind = "verse" if _is_verse(element) else "code" if is_code else _KINDS.get(element.tag, outer.kind)
            if outer.kind == "row" and element.tag not in _KINDS and block.kind == "row":  # a table lays out the page
                block.kind = "paragraph"
        block.language = language_of(element) or outer.language
        return block

    def _block(self, element: Element) -> None:
        prose, context = self.prose, self.prose.context
        prose.end_paragraph()
        prose.context = self._context_of(element)
        self._division = self._division or next((_DIVISIONS[each] for each in roles(element) if each in _DIVISIONS), "")
        prose.label += self._labels.get(element, "")
        self._contents(element)
        prose.end_paragraph()
        prose.context = context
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


def read_blocks(
    root: Element, styles: dict[Element, Style], path: str, anchors: list[str], furniture: Container[Element] = ()
) -> list[Block]:
    """`anchors` are the places that lead to the first words. Those after the last words are left in it."""
    anchors.append(place(path, ""))
    reader = _Reader(styles, path, anchors, furniture)
    reader.prose.context.language = language_of(root[0]) if len(root) else ""
    for head in root.iter("head"):
        head[:] = [each for each in head if each.tag != "noscript"]
    reader.read(root, [])
    return reader.prose.finish()
