"""What a narrator would read of a tree of HTML or SVG, as blocks."""

import itertools
import re
from collections.abc import Container
from dataclasses import replace
from xml.etree.ElementTree import Element

from qtts.books.document import Block, Kind, Link
from qtts.books.read import elements
from qtts.books.read.mathml import formula_text
from qtts.books.read.paragraphs import BETWEEN_LIKE, BETWEEN_NUMBERS, BETWEEN_WORDS, LINE_END, NOT_IN_A_WORD, Paragraphs
from qtts.books.read.tree import BLOCKS, HEADINGS, Style, language_of, place, roles, text_of
from qtts.text.tokens import words

FURNITURE = "not the article"
_DIVISIONS = {"part": "part", "volume": "part", "division": "part", "chapter": "chapter"}
_KINDS: dict[str, Kind] = {"li": "item", "tr": "row", "figcaption": "caption", "caption": "caption"}

_SILENT = {"title", "script", "style", "rt", "rp", "rtc", "template", "datalist", "desc", "metadata"}
# Each is drawn in a box of its own, so the words on its two sides are apart.
_BOXES = words("""
    audio button canvas embed foreignobject iframe img input label meter object option progress select svg text
    textarea textpath video
""")
_ENDS_A_WORD = re.compile(r"""[a-z]{3}[.,;:!?"”’]*$""")
_INITIAL = re.compile(r"""["'“‘«„¿¡(—]? ?[^\W\d_]['’]?""")
_DESCRIBED_INITIAL = re.compile(r"""(?:(?i:drop ?cap|initial|capital|letter|decorative|ornate)\W+)+([A-ZÀ-Þ])\W*""")


class _Reader:
    def __init__(
        self, styles: dict[Element, Style], path: str, anchors: list[str], furniture: Container[Element]
    ) -> None:
        self._styles, self._path, self._top = styles, path, place(path, "")
        self.prose = Paragraphs(Block("paragraph", ""))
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
        if _ENDS_A_WORD.search(self.prose.before) and elements.is_number_link(element):
            return True
        is_raised = self._is_raised(element) or (element.tag == "a" and any(map(self._is_raised, element.iter())))
        return elements.is_note_mark(element, is_raised)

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
            elements.drop_line_numbers(element)
        self._write(element.text)
        for at, child in enumerate(element):
            self.read(child, element[at + 1 : at + 3])
            self._write(child.tail)
        if self._is_invisible:
            self.prose.gap(BETWEEN_WORDS)
        self._is_preformatted, self._is_invisible, self._in_svg = was

    def _apart(self, element: Element, prose: Paragraphs) -> list[Block]:
        outer, self.prose = self.prose, prose
        self._contents(element)
        self.prose = outer
        return prose.finish()

    def read(self, element: Element, following: list[Element]) -> None:
        tag, prose = element.tag, self.prose
        self._add_anchors(element)
        matter = elements.matter_of(element) if tag in BLOCKS else None
        is_furniture = element in self._furniture and not (matter or prose.context.role)
        if tag in _SILENT or (tag == "nav" and not (matter or element in self._furniture)):
            return
        if tag == "ol" and prose.context.role != "contents":
            items = [child for child in element if child.tag == "li" and not self._is_hidden(child)]
            self._labels.update(elements.item_labels(element, items, self._styles))
        if elements.is_note(element, tag in BLOCKS):
            self._aside(element, replace(prose.context, kind="note", level=0, group=next(self._groups)))
        elif matter == "notes" or ("note" in roles(element) and tag in BLOCKS):
            self._block(element)  # even if it is hidden, like a note
        elif elements.is_page_number(element):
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
        """Read an element after the paragraph that it stands in. A note is read even if hidden, as pop-ups are."""
        aside = Paragraphs(context)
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
        raised = self._apart(element, Paragraphs(Block("paragraph", "")))
        for block in raised:
            self.prose.anchors += block.anchors
            self.prose.links += block.links
            self._division = self._division or (block.role if block.role in _DIVISIONS else "")
        text = " ".join(block.text for block in raised)
        if elements.is_numerator(element, following):
            self.prose.gap(BETWEEN_WORDS)
            self.prose.write(text)
            element.tail = (element.tail or "").replace("⁄", "/")
            return
        if text:
            self.prose.write(elements.superscript(self.prose.before, text) or "")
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
            prose.separate_cells()
            self._contents(element)
        elif elements.is_one_line(element, self._styles, in_verse=prose.context.kind == "verse"):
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
        if any("stanza" in name or "first" in name for name in elements.classes(element)) or not text_of(element):
            prose.end_paragraph()
        prose.write(LINE_END)
        prose.context = context if context.kind in ("heading", "note") else replace(context, kind="verse")
        self._contents(element)
        prose.write(LINE_END)
        prose.context, prose.is_verse = context, True

    def _context_of(self, element: Element) -> Block:
        outer, matter = self.prose.context, elements.matter_of(element)
        is_group = elements.may_be_note(element) and not (outer.group and (outer.kind == "note" or element.tag == "li"))
        block = replace(outer, role=outer.role or matter, group=next(self._groups) if is_group else outer.group)
        if element.tag in HEADINGS and not (outer.kind == "note" and outer.group):
            block.kind, block.level = "heading", int(element.tag[1])
        elif outer.kind == "note" or matter == "notes":
            block.kind, block.level = "note", 0
        elif outer.level and element.tag == "p" and self.prose.blocks and self.prose.blocks[-1].level:
            block.kind, block.level = "paragraph", 0  # the heading was left open
        elif outer.kind not in ("heading", "verse"):
            is_code = element.tag == "pre" and element.find("code") is not None
            block.kind = (
                "verse" if elements.is_verse(element) else "code" if is_code else _KINDS.get(element.tag, outer.kind)
            )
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
        """Whether an SVG span starts a line. Drawing programs also place the pieces of one word, at one height."""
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
