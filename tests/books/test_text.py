import pytest

from qtts.books.document import Link, Metadata
from qtts.books.read.text import read_text
from qtts.text.clean.marks import PARAGRAPH, with_cues
from qtts.text.pieces import Verbatim, plan_text
from qtts.text.plan import QUOTED, Pause, Spoken, TextRules

FULL = "The ferry left at dawn with nobody aboard, as is laid down in rule"


def blocks(text):
    """A paragraph is given by its text alone."""
    return [each.text if each.kind == "paragraph" else (each.kind, each.text) for each in read_text(text).blocks]


def planned(text, word_by_word=False, **options):
    return list(plan_text(text, options, TextRules(word_by_word=word_by_word), "english"))


@pytest.mark.parametrize(
    "text",
    [
        "The <script> element holds code.\n\nThe middle of the story.\n\nClose it with </script> at the end.",
        "Put it between <style> and </style> in the head.",
        "<script> tags hold code.\n\nThe middle.\n\nThey end with </script> as a rule.",
        "A comment starts with <!-- in HTML.\n\nThe middle.\n\nIt ends with --> again.",
        "It starts with <!-- and ends with --> again.",
        "Start here.\n\n<reflection> I wondered.\n\nThe second chapter.",
        "<Thought>I must go.\n\nShe went.",
        "    The ferry left at dawn with nobody aboard but\n    the cook.\n\n  And\n      so on.",
        f"{FULL}\n1. Then it came back\nagain.",
        f"{FULL}\n12) and came back.",
        "1815. It was a cold year\nin the north.",
        "2. Kapitel\n\nEs war kalt.",
        "他读了《红楼梦》。米国（アメリカ）",
    ],
)
def test_prose_is_read_as_it_stands(text):
    assert blocks(text) == text.split("\n\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>\n# Plan\n\n```\nhm\n</think>\n# A\n\n**Yes**.", [("heading", "A"), "Yes."]),
        ("<Thought>I must.\n\nGo.\n\n<Thought>Hm.</Thought>\n\nEnd.", ["<Thought>I must.", "Go.", "End."]),
        ("Well.\n\n<!--\n# One\n\nTwo\n-->\n\nSo<!-- really --> it is.", ["Well.", "So it is."]),
        ("A.\n\n~~~\n\nShe went\ndown.\n\n~~~\n\nB.", ["A.", ("rule", ""), "She went\ndown.", ("rule", ""), "B."]),
        ("A.\n~~~\nShe went\ndown.\n~~~\nB.", ["A.", ("rule", ""), "She went\ndown.", ("rule", ""), "B."]),
        ("~~~ Part two ~~~\n\nShe went\ndown.", ["Part two", "She went\ndown."]),
        ("~~~\na = 1\n\nb\n~~~\n\nSo.", [("code", "a = 1"), ("code", "b"), "So."]),
        ("```py\n# one\n[^1]: two\n```\nSo.", [("code", "one"), ("code", "^1: two"), "So."]),
        (
            "Book\n====\n\n## *A* b {#c} ##\nIt ends.\n---",
            [("heading", "Book"), ("heading", "A b"), "It ends.", ("rule", "")],
        ),
        (
            "Do:\n1. This\n   now\n2. That\n- [x] More",
            ["Do:", ("item", "1. This\n   now"), ("item", "2. That"), ("item", "More")],
        ),
        ("| a | b |\n|---|---|\n| 1 | 2 |", [("row", "a, b"), ("row", "1, 2")]),
        ("Run:\n\n    # as root\n    make", ["Run:", "as root", "    make"]),
        ("- " * 30 + "deep\n\nAfter.", ["- " * 29 + "deep", "After."]),
        ("｜硝子戸《がらすど》の外は時雨《しぐれ》だった。［＃「だった」に傍点］", ["硝子戸の外は時雨だった。"]),
        ("그는 고향(故鄕)을 떠났다(아마도).", ["그는 고향을 떠났다(아마도)."]),
        ("［＃５字下げ］一［＃「一」は中見出し］\n東京（とうきょう）へ。", [("heading", "一"), "東京へ。"]),
    ],
)
def test_blocks(text, expected):
    assert blocks(text) == expected


def test_accents_are_joined_before_headings_are_looked_for():
    assert blocks("Capi\u0301tulo 1") == ["Capítulo 1"]


def test_front_matter():
    parsed = read_text("---\ntitle: 1984\nauthor: [A, {name: B}]\nlang: de\n---\nJa.")
    assert parsed.metadata == Metadata("1984", "A, B", language="de")
    assert [each.role for each in parsed.blocks] == ["front matter", ""]


def test_a_mark_leads_to_the_next_note_with_its_label():
    first, one, second, two = read_text("A[1] b.\n\n[Footnote 1: One.]\n\nC[1].\n\n[Footnote 1: Two.]").blocks
    assert [each.text for each in (first, one, second, two)] == ["A b.", "One.", "C.", "Two."]
    assert first.links + second.links == (Link(*one.anchors, "1", True), Link(*two.anchors, "1", True))


def test_a_note_ends_at_a_line_of_spaces():
    assert blocks("- A[^n]\n  \n  [^n]: Note.\n  \n  More.") == [("item", "A"), ("note", "Note."), "  More."]


@pytest.mark.parametrize("word_by_word", [False, True])
def test_literal_text_is_planned_as_plain_prose_is(word_by_word):
    text = 'She said, "The ﬁrst exam-\nple [sic] is at https://example.com/a." It was 🚜 new [3].'
    expected = planned(f"{text}\n\n* * *\n\nEnd.", word_by_word, quote_voice="a")
    found = planned([Verbatim(each + PARAGRAPH) for each in (text, "* * *", "End.")], word_by_word, quote_voice="a")
    assert found == expected
    assert Spoken('"The first example sic is at example.com."', voice=QUOTED) in found


@pytest.mark.parametrize("word_by_word", [False, True])
def test_literal_text_has_no_markup_but_its_cues(word_by_word):
    text = with_cues("<think> # a &amp; [Voice: from within] b[pause:2][voice:ann]So <!-- c -->", exact=True)
    said = [Spoken("<think> # a &amp; Voice: from within b"), Pause(2), Spoken("So <!-- c -->", voice="ann")]
    assert planned([Verbatim(text)], word_by_word) == said
