"""Small EPUBs."""

import io
import zipfile

from qtts.books.read.epub import read_epub
from qtts.books.structure.chapters import document_of


def epub(body):
    package = '<package><manifest><item id="a" href="a.xhtml"/></manifest><spine><itemref idref="a"/></spine></package>'
    names = 'xmlns="http://www.w3.org/1999/xhtml" xmlns:epub="http://www.idpf.org/2007/ops"'
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("META-INF/container.xml", '<container><rootfile full-path="book.opf"/></container>')
        archive.writestr("book.opf", package)
        archive.writestr("a.xhtml", f"<html {names}><body>{body}</body></html>")
    return data.getvalue()


def _nav(entries):
    items = (f'<li><a href="{link}">{title}</a>{_nav(inner) if inner else ""}</li>' for title, link, *inner in entries)
    return f"<ol>{''.join(items)}</ol>"


def _ncx(entries):
    return "".join(
        f'<navPoint><navLabel><text>{title}</text></navLabel><content src="{link}"/>{_ncx(inner)}</navPoint>'
        for title, link, *inner in entries
    )


def book(pages, nav=(), ncx=(), package="", files=(), non_linear=()):
    """The pages are 0.xhtml, 1.xhtml and so on. An entry of `nav` or `ncx` is a title, a link, and its own entries."""
    items = "".join(f'<item id="p{at}" href="{at}.xhtml"/>' for at in range(len(pages)))
    items += '<item id="nav" href="nav.xhtml" properties="nav"/><item id="ncx" href="toc.ncx"/>'
    linear = ["no" if at in non_linear else "yes" for at in range(len(pages))]
    spine = "".join(f'<itemref idref="p{at}" linear="{each}"/>' for at, each in enumerate(linear))
    members = {f"{at}.xhtml": f"<html><body>{page}</body></html>" for at, page in enumerate(pages)}
    members["META-INF/container.xml"] = '<container><rootfile full-path="book.opf"/></container>'
    members["book.opf"] = f'<package>{package}<manifest>{items}</manifest><spine toc="ncx">{spine}</spine></package>'
    if nav:
        members["nav.xhtml"] = f'<nav epub:type="toc">{_nav(nav)}</nav>'
    if ncx:
        members["toc.ncx"] = f"<ncx><navMap>{_ncx(ncx)}</navMap></ncx>"
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in (members | dict(files)).items():
            archive.writestr(name, content)
    return data.getvalue()


def whole_text(data):
    """What is said of the chapters that are not skipped, with their notes."""
    chapters = document_of(read_epub(data, "it")).chapters
    return "\n\n".join(block.text for each in chapters if not each.skipped for block in each.spoken(True))
