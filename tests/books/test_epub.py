import html
import io
import re
import zipfile

import pytest

from qtts.cli import main
from qtts.errors import TextError
from support.epub import whole_text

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


def package(items):
    return f'<package><manifest>{items}</manifest><spine><itemref idref="a"/></spine></package>'


def chapter(xhtml, **files):
    only = {"x/book.opf": package('<item id="a" href="a.xhtml"/>'), "x/a.xhtml": xhtml}
    return epub(only | {f"x/css/{name}.css": text for name, text in files.items()})


def encrypted(name):
    return epub({"META-INF/encryption.xml": f'<encryption><e:CipherReference URI="{name}"/></encryption>'})


def test_the_spine_is_read_in_order_even_with_hidden_fonts():
    assert whole_text(epub()) == whole_text(encrypted("x/font.otf")) == TEXT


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
        (epub({"x/a.xhtml": '<!DOCTYPE html [<!ENTITY a "a&a;">]><p>&a;</p>'}), "entities"),
        (
            epub({"x/a.xhtml": f'<!DOCTYPE html [<!ENTITY a "{"a" * 999}"><!ENTITY b "{"&a;" * 99}">]>{"&b;" * 99}'}),
            "far",
        ),
        (epub({"x/a.xhtml": "<br/>" * 101}), "over 100 elements"),
        (epub({"x/book.opf": package('<item id="a" href="gone.xhtml"/>')}), "no x/gone.xhtml"),
        (epub({"x/a.xhtml": "a" * (2 << 20)}), "over 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, message, monkeypatch):
    monkeypatch.setattr("qtts.books.read.epub.MOST_BYTES", 1 << 20)
    monkeypatch.setattr("qtts.books.read.tree.MOST_ELEMENTS", 100)
    with pytest.raises(TextError, match=message):
        whole_text(data)


@pytest.mark.parametrize("stored", ["é.xhtml", "e\u0301.xhtml", "É.XHTML"])
@pytest.mark.parametrize("is_flagged", [True, False])
def test_a_member_is_found_however_its_name_was_stored(stored, is_flagged):
    name = stored if is_flagged else "#" * len(stored.encode())
    data = epub({"x/book.opf": package('<item id="a" href="%C3%A9.xhtml"/>'), f"x/{name}": "Found."})
    assert whole_text(data.replace(name.encode(), stored.encode())) == "Found."


@pytest.mark.parametrize(
    ("media_type", "content", "text"),
    [
        ("image/png", b"\x89PNG\0", "The end."),
        ("application/json", "{}", "The end."),
        ("application/xml", "<a>Data</a>", "The end."),
        ("image/svg+xml", "<svg><title>A page</title><path/></svg>", "The end."),
        ("image/svg+xml", "<svg><text>Drawn words.</text></svg>", "Drawn words."),
    ],
)
def test_a_spine_item_falls_back_if_it_has_no_text(media_type, content, text):
    items = f'<item id="a" href="first" media-type="{media_type}" fallback="b"/>'
    items += '<item id="b" href="b.pdf" media-type="application/pdf" fallback="c"/>'
    items += '<item id="c" href="a.xhtml" media-type="application/xhtml+xml" fallback="a"/>'
    assert whole_text(epub({"x/book.opf": package(items), "x/first": content})) == text


def test_prose_beside_the_navigation_is_read():
    data = epub({"x/nav.xhtml": "<h1>Note</h1><p>Read on.</p><nav>One</nav>"})
    assert whole_text(data) == f"Note\n\nRead on.\n\n{TEXT}"


def test_a_declared_encoding():
    assert whole_text(chapter(b'<?xml version="1.0" encoding="ISO-8859-1"?><p>Caf\xe9</p>')) == "Café"


def test_stylesheets_cascade():
    xhtml = (
        '<head><link rel="stylesheet" href="css/main.css"/><link rel="stylesheet" href="gone.css"/>'
        '<link rel="stylesheet" media="print" href="css/paper.css"/></head><body><p>One <b class="x off">no</b> '
        '<b class="off on">two</b> <i class="off" style="display:inline">three</i> <u class="web">no</u> '
        '<u class="late">four</u> <span class="l">five</span><span class="l">six<a class="up" href="#n">1</a></span>'
    )
    main = """@import url("base.css"); /* p {display:none} */ b.on, ?? {display: inline} .late {display: inline}
        @media print {p {display: none}} @media screen {.web {DISPLAY: none !important}} p::before {display: none}
        p .l {display: block} .up {vertical-align: super} u.web {display: inline}"""
    base = '@import "main.css"; .off, .late {display: none}'
    data = chapter(xhtml, main=main, base=base, paper="p {display: none}")
    assert whole_text(data) == "One two three four five six"


HIDDEN = [
    ('counted <span epub:type="pagebreak" role="doc-pagebreak" id="p88">88</span> sheep', "counted sheep"),
    ('shep<span role="doc-pagebreak">xiv</span>herd', "shepherd"),
    ('in 18<span class="pagenum">[Pg 7]</span>20 men', "in 18 20 men"),
    ('<span epub:type="pagebreak">A slip must not lose these words.</span>', "A slip must not lose these words."),
    ('<p class="page-break">Morning</p>', "Morning"),
    ('in 1871<sup><a epub:type="noteref" href="#n4">4</a></sup> and was', "in 1871 and was"),
    ('signed.<a epub:type="noteref" href="#n17">17</a> War', "signed. War"),
    ('signed.<a role="doc-noteref" href="#n17">17</a>War', "signed. War"),
    ('in 1871<sup>[<a href="n.xhtml#a">4</a>, <a href="#b">5</a>]</sup>, and', "in 1871, and"),
    ('in 1871<a href="#n"><sup>a</sup></a> and<a href="#m">[5]</a> so<a href="#o">*</a>', "in 1871 and so"),
    ("signed.<sup>17</sup> The treaty<sup>18</sup> held", "signed. The treaty held"),
    ('see <a href="#c4">4</a> or <a epub:type="noteref" href="#n">the appendix</a>', "see 4 or the appendix"),
    ('a <b hidden="">no</b><b style="color:red; display : none">no</b> b', "a b"),
    ('a<b style="visibility:hidden">no <i style="visibility:visible">b</i></b>c', "a b c"),
    ('<body style="display:none">Shown</body>', "Shown"),
    ("<ruby>漢<rp>(</rp><rt>kan</rt></ruby>字", "漢字"),
    ('<p>It<span epub:type="footnote" hidden="">A note.</span> ran.</p>', "It ran.\n\nA note."),
    ('<p><sup><a href="#r">4</a></sup>1871 was dry. <a role="doc-backlink" href="#r">↩</a></p>', "4 1871 was dry."),
]
APART = [
    ("<header>Part Two</header><main>Morning came.</main>", "Part Two\n\nMorning came."),
    ("<details><summary>Hint</summary>Look.</details>", "Hint\n\nLook."),
    ("<table><tr><td>12 </td> <td>345<td><tr><th>a</th><td>b</td></tr></table>", "12, 345\n\na, b"),
    ('one<img src="a.png" alt="A dog"/>two<br/>three <b>f</b>our', "one two\nthree four"),
    ("<pre>a\nb</pre>", "a\nb"),
    ("<div>" * 300 + "deep" + "</div>" * 300 + "out", "deep\n\nout"),
]
KEPT = [
    ('<p><img class="initial" src="w.png" alt="W"/>inter came</p>', "Winter came"),
    ('<div><img alt="“W"/></div> <p>inter came</p>', "“Winter came"),
    ('<div><img alt="W"/></div><p>WINTER came</p>', "WINTER came"),
    ('<p><img alt="A"/> dog</p><p><img alt="Drop cap T"/>he end</p>', "A dog\n\nThe end"),
    ('<p><img alt="W"/><span hidden="">W</span>inter</p><p><img/><b hidden="">S</b>now</p>', "Winter\n\nSnow"),
    ('<p><span style="float:left;display:block">W</span>inter</p>', "Winter"),
    ("<p>One.</p><svg><desc>No</desc><text>The otter</text><text>swam.</text></svg>", "One.\n\nThe otter swam."),
    ('<svg><text><tspan y="1">ot</tspan><tspan x="2" y="1">ter</tspan><tspan y="9">swam</tspan></text>', "otter swam"),
    ('<ol start="9"><li><p>a</p></li><li value="20">b<li>c</ol><ul><li>d</li></ul>', "9. a\n\n20. b\n\n21. c\n\nd"),
    ('<ol reversed=""><li>a<ol type="A" start="27"><li>b</li></ol></li><li>c</li></ol>', "2. a\n\nAA. b\n\n1. c"),
    ('<ol type="i" start="14"><li>a</li></ol><ol style="list-style:none"><li>b</li></ol>', "xiv. a\n\nb"),
    ("<p>a <![CDATA[1 < 2 & so]]> b<!-- <![CDATA[ --></p>", "a 1 < 2 & so b"),
    ('<!DOCTYPE a [<!ENTITY a "Zo&#235;]>"><!ENTITY b "<i>&a;</i>&nbsp;ran">]><p>&b;</p>', "Zoë]> ran"),
    ('<!DOCTYPE a [<!ENTITY a SYSTEM "nav.xhtml">]><p>a&a;</p>', "a"),
    ("<epub:switch><epub:case><m>no</m></epub:case><epub:default>Once</epub:default></epub:switch>", "Once"),
]
RAISED = [
    ("holds 10<sup>8</sup> cells", "holds 10^8 cells"),
    ("10<sup>−3</sup>m, 2<sup><i>n</i>+1</sup>, x<sup>2</sup>", "10^−3 m, 2^(n+1), x^2"),
    ("1<sup>st</sup>, 1<sup>er</sup>, 2<sup>o</sup>, M<sup>me</sup>, XIX<sup>e</sup>", "1st, 1er, 2º, Mme, XIXe"),
    ("5 m<sup>2</sup> for $12<sup>99</sup>", "5 m² for $12.99"),
    ("2<sup>3</sup>⁄<sub>4</sub> or <sup>1</sup>/<sub>2</sub>", "2 3/4 or 1/2"),
    ("<sup>12</sup>And H<sub>2</sub>O, 101<sub>2</sub>", "12 And H2O, 101 2"),
]
FORMULAS = [
    ("<mn>2</mn><mfrac><mn>3</mn><mn>4</mn></mfrac>", "2 3/4"),
    ("<msup><mn>10</mn><mrow><mo>-</mo><mn>8</mn></mrow></msup><mo>&lt;</mo><mi>𝑥</mi>", "10^−8 < x"),
    ("<mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><msqrt><mi>b</mi></msqrt></mfrac>", "(a + 1) ÷ (√b)"),
    ("<mn>3</mn><mn>0</mn><mo>&InvisibleTimes;</mo><mn>1</mn><msup><mn>0</mn><mn>2</mn></msup>", "30 × 10^2"),
    ("<mroot><mn>8</mn><mn>3</mn></mroot><mo>=</mo><msub><mn>10</mn><mn>2</mn></msub>", "8^(1/3) = 10 2"),
    ("<semantics><mfenced><mn>1</mn><mn>2</mn></mfenced><annotation>no</annotation></semantics>", "(1, 2)"),
    ("<mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>2</mn></mtd></mtr><mtr><mtd>3</mtd></mtr></mtable>", "1, 2; 3"),
    ("<apply><eq/><apply><power/><ci>a</ci><cn>2</cn></apply><cn>4</cn></apply>", "a^2 = 4"),
]


@pytest.mark.parametrize(("xhtml", "text"), [*HIDDEN, *APART, *KEPT, *RAISED], ids=lambda value: value[:30])
def test_what_is_read(xhtml, text):
    assert whole_text(chapter(xhtml)) == text


@pytest.mark.parametrize(("mathml", "text"), FORMULAS)
def test_a_formula(mathml, text):
    assert whole_text(chapter(f"So<m:math>{mathml}</m:math>holds.")) == f"So {text} holds."


@pytest.mark.parametrize(
    ("alttext", "text"), [("one half", "one half"), (r"\frac{1}{2}", "1/2"), ("Alternative text not available", "1/2")]
)
def test_alttext_is_preferred_if_it_is_words(alttext, text):
    assert whole_text(chapter(f'<math alttext="{alttext}"><mfrac><mn>1</mn><mn>2</mn></mfrac></math>')) == text


@pytest.mark.parametrize(
    "text",
    [
        "Type <think> and then </think> to end.",
        "[1]: ./setup comes first.",
        "Use <b> or <!-- this --> here.",
        "Write [a](b) or [c][d] or [^e] now.",
        "Write &amp; for it.",
        "> 5 is too many.",
        r"Open C:\<name> now.",
        "[THINK] was on the wall.",
        "Close it with </style> or <script> or <?php.",
    ],
)
def test_what_looks_like_markup_survives_the_clean_up(text, tmp_path, capsys):
    (tmp_path / "a.epub").write_bytes(chapter(f"<p>{html.escape(text)}</p>"))
    assert main(["speak", "-f", str(tmp_path / "a.epub"), "--dry-run"]) == 0
    spoken = re.findall(r"[\w>$\\]+", capsys.readouterr().out)
    assert spoken == re.findall(r"[\w>$\\]+", text)
