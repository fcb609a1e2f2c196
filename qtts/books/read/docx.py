"""A Word document, which mammoth turns into HTML."""

import collections
import io
import zipfile
from typing import IO, Any

import mammoth
from lxml import etree

from qtts.books.document import Metadata, Parsed, plain_title
from qtts.books.read.epub import DAMAGE, Container
from qtts.books.read.mathml import fraction, grouped, power
from qtts.books.read.prose import read_blocks
from qtts.books.read.tree import MOST_ELEMENTS, language_tag, parse
from qtts.errors import TextError, one_line

_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        "p[style-name='Caption'] => figcaption:fresh",
        "p[style-name='TOC Heading'] => nav[role='doc-toc'] > h1:fresh",
        "p[style-name^='toc '] => nav[role='doc-toc'] > p:fresh",
        "p[style-name='Verse'] => p.verse:fresh",
        "br[type='page'] => br",
        "br[type='column'] => br",
    ]
)


def _value(element: Any, path: str) -> str | None:
    """The `val` of what is at the path. It is empty if that has none, and None if nothing is there."""
    if (found := element.find(path)) is None:
        return None
    return next((str(value) for name, value in found.items() if name.endswith("}val")), "")


def _mend(root: Any) -> None:
    """Mammoth would lose words with ruby and formulas, read hidden text, and copy a note for each of its marks."""
    word = f"{{{etree.QName(root).namespace}}}"
    for run in list(root.iter(f"{word}r")):
        if _value(run, "{*}rPr/{*}vanish") in ("", "1", "true", "on"):
            run.clear()
    for ruby in list(root.iter(f"{word}ruby")):
        base, reading = (
            "".join(ruby.xpath(f"*[local-name()='{name}']//*[local-name()='t']/text()")) for name in ("rubyBase", "rt")
        )
        ruby.clear()
        ruby.tag, ruby.text = f"{word}t", base or reading
    for formula in list(root.iter("{*}oMathPara", "{*}oMath")):
        text = _formula(formula)
        formula.clear()
        formula.tag, formula.text = f"{word}t", text
    cited = set()
    for mark in list(root.iter(f"{word}footnoteReference", f"{word}endnoteReference")):
        if (note := (mark.tag, mark.get(f"{word}id"))) in cited:
            mark.tag = f"{word}t"
        cited.add(note)


def _formula(element: Any) -> str:
    parts = [_formula(child) for child in element.iterchildren("{*}*") if not child.tag.endswith("Pr")]
    match etree.QName(element).localname, parts:
        case "t", _:
            return str(element.text or "")
        case "f", [above, below]:
            return f" {fraction(above, below)} "
        case "sSup", [base, exponent]:
            return power(grouped(base), exponent)
        case "sSubSup", [base, below, exponent]:
            return power(f"{base} {below}", exponent)
        case "rad", [degree, base]:
            return power(grouped(base), fraction("1", degree)) if degree else f"√{grouped(base)}"
        case "d", _:
            return f"({', '.join(parts)})"
        case "nary", _:
            return " ".join([_value(element, "{*}naryPr/{*}chr") or "∫", *parts])
        case "sSub" | "m" | "mr" | "eqArr" | "func" | "oMathPara", _:
            return " ".join(parts)
    return "".join(parts)


def _parts(file: IO[bytes], origin: str) -> dict[str, Any]:
    """The trees of its XML files, within the limits of an EPUB, for mammoth has none."""
    parts, count = {}, 0
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    with zipfile.ZipFile(file) as archive:
        container = Container(archive, origin)
        for name in (name for name in archive.namelist() if name.endswith((".xml", ".rels"))):
            data = container.read(name)
            count += data.count(b"<") - data.count(b"</")
            if count > MOST_ELEMENTS:
                raise TextError(f"{origin} has over {MOST_ELEMENTS:,} elements. Split it into chapters.")
            if name.startswith("customXml/"):  # other programs keep what they like there
                continue
            parts[name] = etree.fromstring(data, parser)
            if parts[name].getroottree().docinfo.doctype:
                raise ValueError(f"{name} may declare entities")
    return parts


def _metadata(parts: dict[str, Any]) -> Metadata:
    """A document's language is that of most of its text: the default is often only that of the writer's computer."""
    empty = etree.Element("empty")
    core, styles = parts.get("docProps/core.xml", empty), parts.get("word/styles.xml", empty)
    default = _value(styles, "{*}docDefaults//{*}lang") or core.findtext("{*}language", "")
    normal = (each for each in styles.iter("{*}style") if _value(each, "{*}name") == "Normal")
    default = next((_value(each, "{*}rPr/{*}lang") for each in normal), "") or default
    sizes = collections.Counter[str]()
    for run in parts.get("word/document.xml", empty).iter("{*}r"):
        text = run.findtext("{*}t", "")
        western = sum(letter < "\u0590" for letter in text)  # the tag does not cover Asian or right-to-left scripts
        sizes[_value(run, "{*}rPr/{*}lang") or default] += western
        sizes[""] += len(text) - western
    language = max(sizes, key=sizes.__getitem__, default="")
    title, author = (plain_title(core.findtext(name, "")) for name in ("{*}title", "{*}creator"))
    return Metadata(title, author, language=language_tag(language))


def _html(parts: dict[str, Any]) -> str:
    mended = io.BytesIO()
    with zipfile.ZipFile(mended, "w") as archive:
        for name, root in parts.items():
            if etree.QName(root).localname in ("document", "footnotes", "endnotes"):
                _mend(root)
            archive.writestr(name, etree.tostring(root))
    return str(mammoth.convert_to_html(mended, style_map=_STYLES, convert_image=lambda _: []).value)


def read_docx(file: IO[bytes], origin: str) -> Parsed:
    try:
        parts = _parts(file, origin)
        metadata = _metadata(parts)
        root, _ = parse(_html(parts), origin)
    except TextError:
        raise
    except (*DAMAGE, OSError, AttributeError, TypeError) as error:  # mammoth checks nothing
        raise TextError(f"{origin} is a damaged Word document ({one_line(error)}). Save it again.") from error
    for item in root.iter("li"):
        if item.get("id", "").startswith(("footnote-", "endnote-")):
            item.set("role", "doc-footnote")
    return Parsed(read_blocks(root, {}, "", []), metadata, is_markup=True)
