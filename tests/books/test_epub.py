import io
import zipfile

import pytest

from qtts.books.epub import epub_text
from qtts.cli import main
from qtts.errors import TextError

FILES = {
    "META-INF/container.xml": '<container><rootfiles><rootfile full-path="x/book.opf"/></rootfiles></container>',
    "x/book.opf": '<package><manifest><item id="b" href="a.xhtml"/><item id="a" href="first%20one.xhtml"/>'
    '<item id="n" href="nav.xhtml" properties="nav"/></manifest>'
    '<spine><itemref idref="n"/><itemref idref="a"/><itemref idref="b"/></spine></package>',
    "x/nav.xhtml": "<h1>Contents</h1>",
    "x/a.xhtml": "<body><nav><p>Back</p></nav><script>a<b</script><p>The end.</p></body>",
    "x/first one.xhtml": "<head><title/><style>p{}</style></head><h1>One</h1><p>Tea &amp;\n<i>c</i>ake.</p>",
}
TEXT = "One\n\nTea & cake.\n\nThe end."


def epub(changed=()):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in (FILES | dict(changed)).items():
            archive.writestr(name, text)
    return data.getvalue()


def encrypted(name):
    return epub({"META-INF/encryption.xml": f'<encryption><e:CipherReference URI="{name}"/></encryption>'})


def test_the_spine_is_read_in_order_even_with_hidden_fonts():
    assert epub_text(epub(), "it") == epub_text(encrypted("x/font.otf"), "it") == TEXT


def test_the_command_reads_it(tmp_path, capsys):
    (tmp_path / "a.epub").write_bytes(epub())
    assert main(["speak", "-f", str(tmp_path / "a.epub"), "--dry-run"]) == 0
    assert capsys.readouterr().out.splitlines() == TEXT.split("\n\n")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (encrypted("x/a.xhtml"), "DRM"),
        (epub()[:200], "damaged"),
        (epub({"META-INF/container.xml": ""}), "not an EPUB"),
        (epub({"x/a.xhtml": '<!DOCTYPE html [<!ENTITY a "aa">]><p>&a;</p>'}), "entities"),
        (epub({"x/a.xhtml": "a" * (2 << 20)}), "over 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, message, monkeypatch):
    monkeypatch.setattr("qtts.books.epub._MOST_BYTES", 1 << 20)
    with pytest.raises(TextError, match=message):
        epub_text(data, "it")
