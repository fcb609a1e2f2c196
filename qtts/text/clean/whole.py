"""What only a whole text can show: whether a fence or a block that is not spoken is ever closed.

In a stream an opener must be taken at its word. In a document, one that is not closed must cost nothing.
"""

import bisect
import re
from collections import defaultdict

from qtts.text.clean.tags import OTHER_REASONING, UNSPOKEN
from qtts.text.lookahead import LONGEST_WAIT

_MARGIN = r"^[ \t>]*+(?:(?:[-*+]|\d{1,2}[.)]) +)?"
# In settled text every fence is closed, so that this never searches in vain.
FENCED = rf"{_MARGIN}(?P<fence>`{{3,}}+|~{{3,}}+)[^`\n]*\n(?:.*\n)*?[ \t>]*+(?P=fence)[`~]*+[ \t]*$"

_CLOSERS = {f"<{name}>": f"</{name}>" for name in UNSPOKEN} | {"<!--": "-->"}
_CLOSERS |= {opener.lower(): closer.lower() for opener, closer in OTHER_REASONING.items()}
_OTHERS = "|".join(re.escape(mark) for pair in OTHER_REASONING.items() for mark in pair)
_MARKS = re.compile(
    rf"(?m)(?P<margin>{_MARGIN})(?P<fence>`{{3,}}+(?!.*`)|~{{3,}}+)(?P<info>.*)"
    r"|(?P<formula>^[ \t]*+(?:\$\$[^$]{1,2000}+\$\$|\\\[\n(?s:.){1,2000}?\\\]))"
    r"|(?P<code>(?<!`)(?P<ticks>``?)[^`\n]{1,300}+(?P=ticks)|\\<)"
    rf"|(?P<tag></?(?i:{'|'.join(sorted(UNSPOKEN))}))(?P<attributes>\s[^<>]{{0,300}})?(?<!/)>|<!--|-->|{_OTHERS}"
)
_LANGUAGE = re.compile(r" ?[a-z][\w+#.-]*(?: .*[={].*)? *| ?\{.*")
_SHORTEST_RULE = 7  # plain text also draws lines with the marks of a fence
_MID_SENTENCE = re.compile(r"[\w,:] [\"'“‘(]?\Z")
_PROSE_AFTER_TAG = re.compile(r" \w|[,.;:)\"'”’]")
_PROSE_AFTER_COMMENT = re.compile(r" (?:and|or|to|opens|starts|begins)\b|[,.;:)\"'”’]")


def _name(mark: re.Match[str]) -> str:
    if mark["fence"]:
        return "" if mark["info"].strip() else mark["fence"]
    return f"{mark['tag']}>".lower() if mark["tag"] else mark[0].lower()


def _around(mark: re.Match[str]) -> tuple[str, str]:
    """The text just before a mark and just after it. Blank lines stand for the ends of the text."""
    before, after = mark.string[max(0, mark.start() - 40) : mark.start()], mark.string[mark.end() : mark.end() + 40]
    return f"\n\n{before}", f"{after}\n\n"


def _is_fence(opener: re.Match[str], closer: re.Match[str] | None) -> bool:
    if opener["info"].strip():
        return opener["fence"][0] == "`" or bool(closer and _LANGUAGE.fullmatch(opener["info"]))
    if not closer or len(opener["fence"]) >= _SHORTEST_RULE:
        return False
    before, after = _around(opener)
    hugs_code = not after.startswith("\n\n") and not _around(closer)[0].endswith("\n\n")
    return opener["fence"][0] == "`" or (hugs_code and before.endswith(("\n\n", ":\n")))


def _is_mentioned(opener: re.Match[str]) -> bool:
    before, after = _around(opener)
    prose = _PROSE_AFTER_COMMENT if opener[0] == "<!--" else _PROSE_AFTER_TAG
    return bool(_MID_SENTENCE.search(before) and prose.match(after))


def _is_block(opener: re.Match[str], closer: re.Match[str]) -> bool:
    """Whether these enclose something, and are not just mentioned."""
    before, after = _around(opener)
    if closer.start() - opener.end() < LONGEST_WAIT and "\n\n" not in opener.string[opener.end() : closer.start()]:
        return not _is_mentioned(opener)
    if _MID_SENTENCE.search(before) and not after.startswith("\n"):
        return False
    before, after = _around(closer)
    return not _MID_SENTENCE.search(before) or after.lstrip(" ").startswith("\n")


def _as_text(mark: re.Match[str]) -> str:
    """What stands for a mark that opens or closes nothing."""
    if mark["fence"]:
        return mark["margin"] + (re.sub("[`~]", "", mark["info"]).strip() or "***")
    if mark["formula"]:  # its lines may look like items and rules
        return mark[0].replace("\n", " ")
    is_mentioned = mark["tag"] and not mark["attributes"] and _MID_SENTENCE.search(_around(mark)[0])
    is_unclosed = _name(mark) in _CLOSERS and not (mark["attributes"] and _name(mark) in ("<script>", "<style>"))
    return f"&#{ord(mark[0][0])};{mark[0][1:]}" if is_mentioned or is_unclosed else mark[0]


def settled(text: str) -> str:
    """The same markdown without its unspoken blocks, and with no opener that would run on to its end."""
    marks = list(_MARKS.finditer(text))
    places: defaultdict[str, list[int]] = defaultdict(list)  # of the marks of each name
    for index, mark in enumerate(marks):
        places[_name(mark)].append(index)
        if mark["fence"] and len(_name(mark)) > 3:  # it also closes a shorter fence
            for length in range(3, min(len(mark["fence"]), _SHORTEST_RULE)):
                places[mark["fence"][:length]].append(index)
        elif _name(mark) in _CLOSERS and not _is_mentioned(mark):
            places[f"\n{_name(mark)}"].append(index)

    def following(name: str, index: int) -> re.Match[str] | None:
        at = bisect.bisect_right(places[name], index)
        return marks[places[name][at]] if at < len(places[name]) else None

    parts, at = [], 0
    for index, mark in enumerate(marks):
        if mark.start() < at:
            continue
        parts.append(text[at : mark.start()])
        name = _name(mark)
        closer = following(mark["fence"] or _CLOSERS[name], index) if mark["fence"] or name in _CLOSERS else None
        if closer and (again := following(f"\n{name}", index)) and not mark["fence"] and again.start() < closer.start():
            closer = None  # it belongs to the later opener
        if mark["fence"] and _is_fence(mark, closer):
            at = closer.end() if closer else len(text)
            parts.append(text[mark.start() : at] + ("" if closer else f"\n{mark['fence']}\n"))
        elif closer and not mark["fence"] and _is_block(mark, closer):
            at = closer.end()
            stands_apart = _around(mark)[0].endswith("\n\n") and _around(closer)[1].lstrip(" ")[0] in "\n#"
            if not stands_apart:  # an empty comment still keeps two numbers apart
                parts.append("<!---->" if name == "<!--" else " <!---->")
        else:
            at = mark.end()
            parts.append(_as_text(mark))
    return "".join(parts) + text[at:]
