"""What a narrator would read of an XHTML or SVG document."""

import itertools
import re
from dataclasses import replace
from xml.etree.ElementTree import Element

from qtts.books import marks, semantics
from qtts.books.container import place
from qtts.books.lists import item_labels
from qtts.books.mathml import formula_text
from qtts.books.prose import (
    BETWEEN_LIKE,
    BETWEEN_NUMBERS,
    BETWEEN_WORDS,
    LINE_END,
    NOT_IN_A_WORD,
    Block,
    Citation,
    Prose,
)
from qtts.books.stanzas import drop_line_numbers, is_one_line
from qtts.books.styles import Style
from qtts.books.tree import BLOCKS, HEADINGS, roles, text_of

_SILENT = {"head", "title", "script", "style", "rt", "rp", "rtc", "template", "datalist", "desc", "metadata"}
# Each is drawn in a box of its own, so the words on its two sides are apart.
_BOXES = set(
    """audio button canvas embed foreignobject iframe img input label meter object option progress select svg text
    textarea textpath video""".split()  # noqa: SIM905
)
_ENDS_A_WORD = re.compile(r"""[a-z]{3}[.,;:!?"”’]*$""")
_INITIAL = re.compile(r"""["'“‘«„¿¡(—]? ?[^\W\d_]['’]?""")
_DESCRIBED_INITIAL = re.compile(r"""(?:(?i:drop ?cap|initial|capital|letter|decorative|ornate)\W+)+([A-ZÀ-Þ])\W*""")


def _is_numerator(element: Element, following: list[Element]) -> bool:
    """As in `<sup>3</sup>/<sub>4</sub>`."""
    tail = (element.tail or "").strip() or "".join(map(text_of, following))[:1]
    return tail.startswith("⁄") or (tail == "/" and any(each.tag == "sub" for each in following))


class _Reader:
    def __init__(self, styles: dict[Element, Style], path: str, anchors: list[str]) -> None:
        self._styles, self._path, self._top = styles, path, place(path, "")
        self.prose = Prose(Block(file=self._top.removesuffix("#")))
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
        if _ENDS_A_WORD.search(self.prose.before) and marks.is_number_link(element):
            return True
        is_raised = self._is_raised(element) or (element.tag == "a" and any(map(self._is_raised, element.iter())))
        return marks.is_note_mark(element, is_raised)

    def _add_anchors(self, element: Element) -> None:
        names = element.get("id"), element.get("name") if element.tag == "a" else None
        self._anchors += [self._top + name for name in names if name]

    def _settle(self) -> None:
        """Gives this paragraph what waited for words."""
        found = self.prose.found
        found.anchors += self._anchors
        found.division, self._division = found.division or self._division, ""
        self._anchors.clear()

    def _link(self, link: Element, is_mark: bool) -> None:
        if link.tag != "a" or not (address := link.get("href")) or re.match(r"\w+:", address):
            return
        target, is_labelled = place(self._path, address), "noteref" in roles(link)
        self.prose.found.links.append(target)
        may_cite = self.prose.before.strip() and (is_mark or marks.is_number_link(link))
        if is_labelled or (may_cite and not marks.is_backlink(link)):
            self.prose.found.citations.append(Citation(target, text_of(link), is_mark or is_labelled))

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
            drop_line_numbers(element)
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
        self._add_anchors(element)
        matter = semantics.matter_of(element) if tag in BLOCKS else None
        if tag in _SILENT or (tag == "nav" and not matter):
            return
        if tag == "ol" and prose.context.matter != "contents":
            items = [child for child in element if child.tag == "li" and not self._is_hidden(child)]
            self._labels.update(item_labels(element, items, self._styles))
        if semantics.is_note(element, tag in BLOCKS):
            self._note(element)
        elif matter == "notes" or ("note" in roles(element) and tag in BLOCKS):
            self._block(element)  # even if it is hidden, like a note
        elif marks.is_page_number(element):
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

    def _note(self, element: Element) -> None:
        """It is read even if hidden, which is how a book makes it pop up."""
        note = Prose(replace(self.prose.context, level=0, kind="paragraph", is_note=True, group=next(self._groups)))
        note.label = self._labels.get(element, "")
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
        raised = Prose(Block())
        raised.found = self.prose.found
        text = " ".join(block.text for block in self._apart(element, raised))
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
            if prose.before.rstrip(f" {LINE_END}").endswith("\n") and not prose.context.level:
                prose.end_paragraph()
            prose.write("\n")
        elif tag == "hr":
            prose.end_paragraph()
            prose.write("---")
            prose.end_paragraph()
        elif tag in ("td", "th"):
            prose.separate(", ")
            self._contents(element)
        elif is_one_line(element, self._styles, in_verse=prose.context.kind == "verse"):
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
        if semantics.starts_stanza(element) or not text_of(element):
            prose.end_paragraph()
        prose.write(LINE_END)
        prose.context = replace(context, kind="verse")
        self._contents(element)
        prose.write(LINE_END)
        prose.context, prose.found.kind = context, "verse"

    def _context_of(self, element: Element) -> Block:
        outer, matter = self.prose.context, semantics.matter_of(element)
        is_group = semantics.may_be_note(element) and not (outer.group and (outer.is_note or element.tag == "li"))
        # A heading that was left open does not make headings of the paragraphs after it.
        is_past_heading = element.tag == "p" and self.prose.blocks and self.prose.blocks[-1].level
        return replace(
            outer,
            level=int(element.tag[1]) if element.tag in HEADINGS else 0 if is_past_heading else outer.level,
            kind="verse" if semantics.is_verse(element) else outer.kind,
            is_note=outer.is_note or matter == "notes",
            group=next(self._groups) if is_group else outer.group,
            matter=outer.matter or matter,
        )

    def _block(self, element: Element) -> None:
        prose, context = self.prose, self.prose.context
        prose.end_paragraph()
        prose.context = self._context_of(element)
        self._division = self._division or semantics.division_of(element)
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


def read_blocks(root: Element, styles: dict[Element, Style], path: str, anchors: list[str]) -> list[Block]:
    """`anchors` are the places that lead to the first words. Those after the last words are left in it."""
    anchors.append(place(path, ""))
    reader = _Reader(styles, path, anchors)
    reader.read(root, [])
    return reader.prose.finish()
