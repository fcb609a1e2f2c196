"""Finding the headings that a file does not mark.

A line alone proves little. Lines of one form make a series, and the series that divides the text best is chosen.
"""

import difflib
import itertools
import re
import statistics
from collections import Counter
from typing import NamedTuple

from qtts.books.structure.contents import has_page_number, title_keys
from qtts.books.structure.lines import Line, end_of_block
from qtts.books.structure.vocabulary import (
    Label,
    ends_sentence,
    is_a,
    is_credit,
    is_word,
    joined,
    key_of,
    label_of,
    matter_of,
    number_of,
    plain,
)

_SHORT = 55  # characters; a longer line may be one of a wrapped paragraph
LONGEST_CHAPTER = 90_000  # characters, of which about 900 are spoken in a minute
# How far each form of heading is trusted.
_TRUST = {"chapter": 1.5, "numeral": 1.0, "listed": 0.9, "part": 0.6, "capitals": 0.3, "titles": 0.2}


class _Heading(NamedTuple):
    at: int
    end: int
    title: str
    label: Label | None = None
    is_sure: bool = True  # or else it counts only if its number is the next

    @property
    def number(self) -> int:
        return (self.label and self.label.number) or 0


def _is_title(text: str) -> bool:
    """Whether a text is a title, as opposed to a short first paragraph."""
    if not text[:1].isalnum() or text[0].islower() or label_of(text):
        return False
    if text.isupper():
        return len(text) < 200
    words = [word for word in text.split() if len(word) > 3]
    is_in_capitals = len(words) > 1 and all(word[0].isupper() for word in words)
    return len(text) < 80 and text[-1] not in ",:;—-，" and (is_in_capitals or not ends_sentence(text))


def _text(lines: list[Line], start: int, end: int) -> str:
    return " ".join(line.text for line in lines[start:end])


def _labelled(lines: list[Line], at: int) -> _Heading | None:
    line, text = lines[at], lines[at].text
    if not line.opens:  # then it could be the end of a wrapped sentence, or an item of a list
        above = lines[at - 1].text
        is_ended = ends_sentence(above) or above.isupper() or not above.isascii() or len(above) < 30
        if len(text) > _SHORT or not is_ended or above.endswith((",", ":")):
            return None
    if not (label := label_of(text)) or text[0].islower() or has_page_number(label.title):
        return None
    if line.level:
        return _Heading(at, at + 1, plain(text), label)
    title, end = label.title, end_of_block(lines, at, 7)
    is_roman = label.kind == "numeral" and text[0] in "IVXLC"  # unlike digits, it seldom numbers a list
    is_aside = title.startswith(tuple(",;)，")) or (title.startswith("(") and not is_roman)
    if is_aside or title.endswith("。") or (label.kind == "numeral" and not line.opens):
        return None
    rest, whole = _text(lines, at + 1, end), _text(lines, at, end)
    is_sentence = ends_sentence(title) and not title.isupper() and not (label.is_set_off and len(text) < 80)
    is_sure = not (is_sentence or title[:1].islower() or title.endswith((",", ";")) or len(text) > 160)
    if rest and not (end - at < 4 and (rest.isupper() or (not title and _is_title(rest))) and not label_of(rest)):
        if rest[0].islower() or (len(text) > _SHORT and not text.isupper()):
            is_sure = False  # a long title, or a paragraph
        elif label.kind == "numeral" and title and not title.isupper():
            if not is_roman:
                return None
            is_sure = False
        else:
            end, whole, rest = at + 1, text, ""  # it runs into its text
    if not is_sure and (len(whole) > 400 or label.kind == "name" or (label.kind == "chapter" and title[:1].islower())):
        return None
    if not title and rest:
        whole = joined(text, rest)
    elif not title and label.kind != "name" and end < len(lines) and lines[end].opens:
        below = end_of_block(lines, end, 4)
        name = _text(lines, end, below)
        if below < len(lines) and _is_title(name) and (below == end + 1 or name.isupper()) and not lines[end].skipped:
            end, whole = below, joined(text, name)
    return _Heading(at, end, plain(whole), label, is_sure)


def _counting_up(headings: list[_Heading], parts: list[_Heading]) -> list[_Heading]:
    """The longest chain whose numbers count up. It may miss a few, and may start again from 1."""
    chains: list[tuple[float, int, _Heading]] = []  # a score, the index of the link before, and the last heading
    ending_in: dict[int, int] = {}
    best, has_part = -1, False
    for each in sorted(headings + parts, key=_place):
        if parts and each.label and each.label.kind == "part":
            has_part = True
            continue
        options = [(1.0 if each.number == 1 else -0.5, -1)]
        for step in (1, 2, 3):
            if (before := ending_in.get(each.number - step)) is not None:
                options.append((chains[before][0] + (1 if step == 1 else 0.4 / step), before))
        if each.number == 1 and best >= 0 and chains[best][1] >= 0:  # a lone 1 before it may number the volume
            options.append((chains[best][0] + (1 if has_part else -0.4), best))
        score, before = max(options)
        chains.append((score, before, each))
        if each.number not in ending_in or score >= chains[ending_in[each.number]][0]:
            ending_in[each.number] = len(chains) - 1
        if best < 0 or score > chains[best][0]:
            best, has_part = len(chains) - 1, False
    chain = []
    while best >= 0:
        _, best, each = chains[best]
        chain.append(each)
    return chain[::-1]


class _Finder:
    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines
        self._sums = [0, *itertools.accumulate(0 if line.skipped else len(line.text) for line in lines)]
        self._open = [
            at
            for at, line in enumerate(lines)
            if not line.skipped and line.block.kind not in ("code", "note", "caption", "row")
        ]
        self._labelled = [each for at in self._open if (each := _labelled(lines, at))]
        self._parts = self._unlisted(
            [each for each in self._of_kind("part") if each.is_sure or self._is_over_a_label(each)]
        )
        self._alone = list(filter(None, map(self._standing_alone, self._open)))

    def _of_kind(self, kind: str) -> list[_Heading]:
        return [each for each in self._labelled if each.label and each.label.kind == kind]

    def _is_over_a_label(self, heading: _Heading) -> bool:
        return len(heading.title) < 100 and bool(label_of(_text(self._lines, heading.end, heading.end + 1)))

    def _standing_alone(self, at: int) -> _Heading | None:
        line = self._lines[at]
        if not line.opens or not 0 < len(line.text) < 100 or line.text[0].islower():
            return None
        end = end_of_block(self._lines, at, 4)
        title = _text(self._lines, at, end)
        return _Heading(at, end, plain(title)) if end == at + 1 or (end < at + 4 and title.isupper()) else None

    def _sizes(self, series: list[_Heading]) -> list[int]:
        return [self._sums[b.at] - self._sums[min(a.end, b.at)] for a, b in itertools.pairwise(series)]

    def _chapters(self) -> list[_Heading]:
        found = self._of_kind("chapter")
        chain = _counting_up(found, self._parts)
        counted = {each.at for each in chain if len(chain) > 1}
        found = self._unlisted([each for each in found if each.is_sure or each.at in counted])
        pairs = zip(itertools.pairwise(found), self._sizes(found), strict=True)
        again = {
            b.at
            for (a, b), size in pairs
            if 0 < size < 2000 and key_of(a.title) == key_of(b.title) and a.title.count(" ") > 1
        }
        return [each for each in found if each.at not in again]  # a heading may come again after its summary

    def _unlisted(self, found: list[_Heading]) -> list[_Heading]:
        """Leave out the headings that count up with nothing between them, which are a list."""
        pairs = [(a, b) for a, b in itertools.pairwise(found) if b.at <= a.end and b.number > a.number]
        listed = {each.at for pair in pairs for each in pair}
        return [each for each in found if each.at not in listed or self._lines[each.at].level]

    def _numerals(self) -> list[list[_Heading]]:
        """Lists and pages are numbered too, but a list's items are short and a page may end in mid-sentence."""
        forms: dict[tuple[bool, bool], list[_Heading]] = {}
        for each in self._of_kind("numeral"):
            if len(self._parts) > 1 and is_word("scene", each.title.split()[0]):
                continue  # a play's chapters are its acts
            forms.setdefault((each.title[0].isdigit(), bool(each.label and each.label.title)), []).append(each)
        found = []
        for (in_digits, has_titles), headings in forms.items():
            series = _counting_up(headings, self._parts)
            if len(series) < 2 or (series[0].number > 2 and (in_digits or len(series) < 5)):  # as in a second volume
                continue
            are_capitals = all(each.title.isupper() for each in series) and has_titles
            is_like_list = has_titles and not are_capitals and (in_digits or not all(each.is_sure for each in series))
            least = 1500 if is_like_list else 1 if are_capitals and not in_digits else 100
            breaks = sum(bool(re.search(r"[a-z,]$", self._lines[each.at - 1].text[-1:])) for each in series[1:])
            if statistics.median(self._sizes(series)) >= least and (has_titles or breaks * 3 < len(series)):
                found.append(series)
        return found

    def _listed(self) -> list[_Heading]:
        """Find the headings that the contents name."""
        entries = [
            line.text for line in self._lines if line.skipped == "contents" and not re.match(r"\d+\.\d", line.text)
        ]
        keys = {key for entry in entries for key in title_keys(entry) if not re.fullmatch(r"[ivxlc\d]+", key)}
        first = next((at for at, line in enumerate(self._lines) if line.skipped == "contents"), 0)
        found = []
        for each in self._alone if keys else ():
            is_title_page = each.at < first and first * 2 < len(self._lines)
            if (own := title_keys(each.title)) & keys and not is_title_page:
                found.append(each)
                keys -= own
        titles = {each.title for each in found}
        if len(found) > 4 and all(map(str.isupper, titles)):  # then a title that the contents misspell shows too
            single = [own for entry in entries[:200] if len(own := title_keys(entry)) == 1]
            unmatched = [key for own in single for key in own & keys][:10]
            others = [each for each in self._capitals() if each.title not in titles]
            found += [each for each in others if difflib.get_close_matches(key_of(each.title), unmatched, 1, 0.9)]
        return sorted(found, key=_place)

    def _unnumbered(self, found: list[_Heading], least: int) -> list[_Heading]:
        """Titles come once, unlike a speaker's name, and most have `least` characters under them."""
        counts = Counter(each.title for each in found)
        found = [each for each in found if counts[each.title] == 1 and _is_title(each.title)]
        sizes = self._sizes([*found, _Heading(len(self._lines), 0, "")])
        long = [each for each, size in zip(found, sizes, strict=True) if size > least * 0.4]
        long = [each for each in long if not is_word("end", each.title) and each.title[-1] not in '"”»']
        return long if len(long) > 2 and statistics.median(self._sizes(long)) > least else []

    def _capitals(self) -> list[_Heading]:
        return self._unnumbered([each for each in self._alone if each.title.isupper()], 1500)

    def _titles(self) -> list[_Heading]:
        return self._unnumbered([each for each in self._alone if each.title[-1:].isalpha()], 6000)

    def _weight(self, form: str, series: list[_Heading]) -> float:
        """How much of the text it divides into chapters of a likely length, and how well it counts."""
        sizes = self._sizes(series)
        last = min(self._sums[-1] - self._sums[series[-1].at], 2 * max(sizes, default=self._sums[-1]))
        covered = sum(min(size, LONGEST_CHAPTER) for size in [*sizes, last])
        order, starts = 1.0, {each.at for each in series}
        after_part = {
            b.at for a, b in itertools.pairwise(sorted(series + self._parts, key=_place)) if a.at not in starts
        }
        for a, b in itertools.pairwise(series):
            is_next = not b.number or 0 < b.number - a.number < 3 or b.at in after_part
            order += 1 if is_next else -2 if b.number == 1 and form == "numeral" else 0
        return _TRUST[form] * covered * max(order, 0.5) / (len(series) + 1)

    def headings(self) -> tuple[list[_Heading], list[_Heading]]:
        """The best series, and the headings that go with it."""
        listed, names = self._listed(), self._of_kind("name")
        choices = [("chapter", self._chapters()), *(("numeral", each) for each in self._numerals())]
        choices += [(form, each) for form, each in (("listed", listed), ("part", self._parts)) if len(each) > 1]
        choices += [("capitals", self._capitals()), ("titles", self._titles())]
        choices = [each for each in choices if each[1]]
        if not choices:
            has_prologue_and_epilogue = sum("log" in each.title.lower()[:10] for each in names) > 1
            return (names if has_prologue_and_epilogue else []), []
        form, series = max(choices, key=lambda choice: self._weight(*choice))
        others = listed + [each for each in self._alone if matter_of(each.title)]
        if form in ("listed", "capitals", "titles"):
            return series, self._parts + names + others
        by_place = {each.at: each for each in listed + names if not number_of(each.title)}
        for at, each in enumerate(series):  # such a line under a bare number is its title
            if each.end == each.at + 1 and each.label and not each.label.title and (name := by_place.get(each.end)):
                series[at] = each._replace(end=name.end, title=joined(each.title, name.title))
        # Among numbered chapters, a title counts only where the numbers start again.
        firsts = {each.at for each in series if each.number == 1}
        outside = [each for each in others if not series[0].at < each.at < series[-1].end or each.end in firsts]
        above = [each for each in self._alone if each.end in firsts and each.title.isupper() and _is_title(each.title)]
        last = [each for kind, found in choices if kind == "capitals" for each in found if each.at > series[-1].end]
        appended = [each for each in last if re.match(r"(?i)appendi|gloss|notes?\b|epilog", each.title)]
        has_stories = len(firsts) > 1 and not self._parts
        # A title page or an advertisement names volumes too, and a summary may end in "Conclusion".
        starts = {each.at for each in series}
        is_divided = any(series[0].at < each.at < series[-1].at for each in self._parts)
        parts = [each for each in self._parts if each.end in starts or (is_divided and each.at < series[-1].at)]
        names = [each for each in names if not is_a("chapter", _text(self._lines, each.end, each.end + 1))]
        return series, parts + names + outside + appended + (above if has_stories else [])


def _place(heading: _Heading) -> int:
    return heading.at


def mark_headings(lines: list[Line]) -> None:
    """Where the file marks most of its headings, this only adds those that are missing from their series."""
    series, others = _Finder(lines).headings()
    levels = Counter(lines[each.at].level for each in series if lines[each.at].level)
    stated = [line.level for line in lines if line.level and not line.skipped and not is_credit(line.text)]
    if levels.total() * 2 > len(series):
        level, others = levels.most_common(1)[0][0], []
    elif len(series + others) > len(stated):
        level = min(stated, default=1)
    else:
        return
    taken: set[int] = set()
    for each in series + others:
        span = range(each.at, each.end)
        if taken.isdisjoint(span) and not lines[each.at].level:
            taken.update(span)
            lines[each.at].title, lines[each.at].is_cut = each.title, True
            for at in span:
                lines[at].level = level
