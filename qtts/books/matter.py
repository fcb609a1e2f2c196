"""What a narrator would skip, in a book of any format: Project Gutenberg's wrapping, and front and back matter."""

import re
from dataclasses import replace

from qtts.books.document import Chapter, Document, Metadata

_HEADER, _LICENCE = "Project Gutenberg's header", "Project Gutenberg's licence"
_STARS = r"(?:\\?\*[ \t]?){1,9}"  # a reader may have put a backslash before each
_NAME = r"(?:(?:THE|THIS)\s+)?(?:COPYRIGHTED\s+)?PROJECT\s+GUTENBERG"
_START = re.compile(
    rf"""(?imx) ^[ \t]* (?: {_STARS} START\s+OF\s+{_NAME} (?:(?:[^*\n]|\n(?!\s*\n)){{0,300}}{_STARS}|.*)
    | {_STARS} END[\\* ]+THE\ SMALL\ PRINT(?:.{{0,80}}END\\?\*|.*) )"""
)
_END = re.compile(
    rf"""(?imx) ^[ \t]* (?: {_STARS} END\s+OF\s+{_NAME}
    | End\ of\ {_NAME} (?:['’]s|,?\s+E-?(?:book|text)) )"""
)
_CREDITS = re.compile(
    r"""(?ix) \A (?: \s* (?: (?:This\s+)? (?:e-?(?:text|book)|(?:text\s+|html\s+)?(?:file|version))\s+(?:was\s+)?
    (?:produced|prepared|created|transcribed)
    | produced | transcribed | scanned (?:\s+and\s+proof\w+)? ) \s+ (?:by|from) \b
    (?:.|\n(?![ \t]*\n)){0,600} (?=\n[ \t]*\n|\s*\Z) ){1,3}"""
)
_TITLES = {
    "contents": """contents|table of contents|toc|inhalt|inhaltsverzeichnis|table des matières|sommaire|contenido
        |tabla de contenidos?|índice general|sommario|sumário|conteúdo|inhoud|inhoudsopgave|содержание|оглавление
        |目录|目錄|目次|もくじ|목차|차례""",
    "index": """(?:general |subject |concept |\\w+ and \\w+ |alphabetical )?index|index of \\w+(?: \\w+)?
        |[ií]ndice(?: analitico| alfabético| remissivo)?|索引|색인|찾아보기
        |(?:sach|personen|namen)?register|stichwortverzeichnis|(?:предметный |алфавитный )?указатель""",
    "list of illustrations": """(?:list of (?:the )?)?illustrations|list of (?:figures|tables|plates|maps)
        |abbildungsverzeichnis|(?:table|liste) des (?:illustrations|figures)|(?:lista|índice) de ilustra(?:ciones|ções)
        |indice delle illustrazioni|lijst van illustraties|список иллюстраций|插图目录|図版目次""",
    "imprint": "imprint|impressum|mentions légales|pie de imprenta|ficha técnica|выходные данные|奥付|판권",
    "copyright": """(?:un)?copyright(?: page| notice)?|urheberrecht|droits d'auteur|derechos de autor|direitos autorais
        |auteursrecht|авторские права|版权(?:页|信息|声明)?|著作権""",
    "colophon": "colophon|kolophon|colof[oó]n|colofão|colofone",
}
_KINDS = {
    kind: re.compile(re.sub(r"\n *| ", lambda gap: " ?" * (gap[0] == " "), each)) for kind, each in _TITLES.items()
}
_LISTS = ("contents", "index", "list of illustrations")
_LONGEST_NOTICE = 3000  # characters; more than this under "Copyright" is a chapter about it
_CLAIM = re.compile(r"(?i)©|\(c\)|copyright,? \d{4}|rights reserved|isbn|public domain dedication|first published")
_NOTICE = re.compile(
    r"(?i)©|\(c\)|\b(?:1[5-9]|20)\d\d\b|isbn|rights|public domain|publish|print|typeface|set in|licen[cs]"
    r"|e-?book|verlag"
)


def _plain(text: str) -> str:
    """Of the same length, with the line ends and spaces that the patterns know."""
    return text.replace("\r\n", " \n").replace("\r", "\n").replace("\xa0", " ").replace("\ufeff", " ")


def kind_of_title(title: str) -> str | None:
    """What a chapter with just this title usually is, such as "contents"."""
    words = " ".join(title.lower().replace("’", "'").strip(" \t\r#*_.:：[]【】").split())
    return next(
        (k for k, each in _KINDS.items() if each.fullmatch(words) or each.fullmatch(words.replace(" ", ""))), None
    )


def is_prose(text: str) -> bool:
    """Whether most of it is in paragraphs of sentences, as opposed to the entries of a list."""
    paragraphs = [" ".join(each.split()) for each in re.split(r"\n\s*\n", text)]
    sentences = [
        each
        for each in paragraphs
        if re.search(r"""(?:[^\W\d]{2}[)`]?[.!?:]|[。！？])["'”’)」*_]*$""", each[-12:])
        and (each.count(" ") > 2 or "。" in each)
        and len(re.findall(r"\d+|\b[IVXLC]+\b|\b[Ss]ee\b|[—–]|--", each)) * 45 < len(each) + 45
    ]
    return sum(map(len, sentences)) * 3 > sum(map(len, paragraphs))


def _by_title(chapter: Chapter) -> Chapter:
    if chapter.skipped or not (kind := kind_of_title(chapter.title)):
        return chapter
    heading, _, rest = _plain(chapter.text).strip().partition("\n")
    body = rest if kind_of_title(heading) else chapter.text
    if kind == "copyright":
        is_matter = len(body) <= _LONGEST_NOTICE and (not is_prose(body) or bool(_CLAIM.search(body)))
    elif kind in _LISTS:
        is_matter = not is_prose(body) and "```" not in body
    else:
        is_matter = len(body) <= _LONGEST_NOTICE and (not is_prose(body) or bool(_NOTICE.search(body)))
    return replace(chapter, skipped=kind) if is_matter else chapter


def _cut(chapter: Chapter, pattern: re.Pattern[str], after: bool) -> tuple[Chapter, Chapter]:
    """The two sides of a marker, which goes with the first side if the cut is `after` it."""

    def sides(text: str) -> tuple[str, str]:
        found = pattern.search(_plain(text))
        at = (found.end() if after else found.start()) if found else 0 if after else len(text)
        return text[:at], text[at:]

    texts, noted = sides(chapter.text), (None, None) if chapter.with_notes is None else sides(chapter.with_notes)
    first, second = (
        replace(chapter, text=a, with_notes=None if a == b else b) for a, b in zip(texts, noted, strict=True)
    )
    return first, second


def _skipped(chapters: list[Chapter], what: str) -> list[Chapter]:
    return [replace(each, skipped=each.skipped or what) for each in chapters if each.text.strip()]


def _find(chapters: list[Chapter], marker: re.Pattern[str]) -> int | None:
    return next((at for at, each in enumerate(chapters) if marker.search(_plain(each.text))), None)


def _field(header: str, name: str) -> str:
    found = re.search(rf"(?m)^[*_]*{name}[*_]*:[*_]*[ \t]*(\S.*(?:\n[ \t]+\S.*)*)", header)
    return " ".join(re.sub(r"\\(?=\W)", "", found[1]).split()) if found else ""


def _without_header(chapters: list[Chapter], metadata: Metadata) -> tuple[list[Chapter], Metadata]:
    if (at := _find(chapters, _START)) is None:
        return chapters, metadata
    last, opening = _cut(chapters[at], _START, after=True)
    header = "\n".join(_plain(each.text) for each in [*chapters[:at], last])
    title, author = metadata.title or _field(header, "Title"), metadata.author or _field(header, "Authors?")
    if "Project Gutenberg" in title or title.endswith(f", by {_field(header, 'Author')}"):  # the header says it better
        title, author = _field(header, "Title") or title, _field(header, "Author") or author
    metadata = replace(metadata, title=title, author=author)
    if chapters[at].skipped and not opening.text.strip():
        return [*_skipped(chapters[:at], _HEADER), *chapters[at:]], metadata
    before, body = _skipped([*chapters[:at], last], _HEADER), chapters[at + 1 :]
    if opening.text.strip():
        is_titled = opening.title.lower() in opening.text[:500].lower()
        body = [opening if is_titled else replace(opening, title=""), *body]
    if body and not body[0].skipped and _CREDITS.match(_plain(body[0].text)):
        credit, rest = _cut(body[0], _CREDITS, after=True)
        before += _skipped([replace(credit, title="")], "credits")
        body = [rest, *body[1:]] if rest.text.strip() else body[1:]
    return before + body, metadata


def _without_licence(chapters: list[Chapter]) -> list[Chapter]:
    if (at := _find(chapters, _END)) is None:
        return chapters
    ending, licence = _cut(chapters[at], _END, after=False)
    if ending.skipped or not ending.text.strip():
        return [*chapters[:at], *_skipped(chapters[at:], _LICENCE)]
    return [*chapters[:at], ending, *_skipped([replace(licence, title=""), *chapters[at + 1 :]], _LICENCE)]


def mark_skipped(document: Document) -> Document:
    """No text is dropped, and something is always left to read."""
    chapters, metadata = _without_header(document.chapters, document.metadata)
    chapters = _without_licence(chapters)
    for marked in ([_by_title(each) for each in chapters], chapters):
        if any(not each.skipped and re.search(r"\w", each.text) for each in marked):
            return Document(marked, metadata)
    return Document(document.chapters, metadata)
