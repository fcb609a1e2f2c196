import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qtts
from qtts.text.pieces import plan_text
from qtts.text.plan import Spoken, TextRules


def plan(text, **options):
    return [
        item.text if isinstance(item, Spoken) else item.seconds for item in plan_text(text, options, TextRules(), None)
    ]


def spoken(text, **options):
    return [item for item in plan(text, **options) if isinstance(item, str)]


@pytest.mark.parametrize(
    "sentence",
    [
        "Dr. Ames paid $4.75 at 9 a.m. sharp.",
        "Mrs. J. R. Hale met Prof. Ode, e.g. at No. 5 on Jan. 3, vs. the rest.",
        "The U.S. Navy ships v2.10.3 from example.com/a.b to St. Ives.",
        '"Why not?" she asked... and left.',
        "Pens, inks, etc. are sold by Acme Inc. in town.",
        "It says <|im_end|> here, and snake_case, 2*3, 4 * 5, C# and a < b > c.",
        "« Pourquoi pas ? » dit-elle.",
        "1. First comes this.",
    ],
)
def test_no_cut_inside_a_sentence(sentence):
    assert spoken(f"{sentence} Then a second one follows.") == [sentence, "Then a second one follows."]
    assert spoken(list(sentence)) == [sentence]


@pytest.mark.parametrize(
    "first",
    [
        "It is 9 a.m.",
        "He said no.",
        "I counted 12.",
        "Take plan B.",
        "We left the U.S.",
        '"Stop!"',
        "Really?!",
        "Well...",
    ],
)
def test_a_cut_after_a_sentence(first):
    assert spoken(f"{first} Then it rained.") == [first, "Then it rained."]


def test_a_german_ordinal_ends_no_sentence():
    assert spoken("Wir kommen am 3. Mai an.", language="de") == ["Wir kommen am 3. Mai an."]


@pytest.mark.parametrize("limit", [20, 100, 300])
def test_no_punctuation_is_cut_at_words(limit):
    words = [f"word{number}" for number in range(300)]
    segments = spoken(" ".join(words), segment_chars=limit)
    assert " ".join(segments).split() == words
    assert limit - 8 <= max(map(len, segments)) <= limit
    assert "".join(spoken("x" * 999, segment_chars=limit)) == "x" * 999


def test_a_long_sentence_is_cut_at_a_clause():
    clause = "and then we walked on past the old mill,"
    first, *rest = spoken(" ".join([clause] * 20))
    assert first == f"{clause} {clause}"
    assert all(each.endswith(",") and len(each) <= 300 for each in rest) and len(rest[0]) > 250


def test_full_width_marks():
    segments = spoken("早上好。请坐！" * 60)
    assert "".join(segments) == "早上好。请坐！" * 60
    assert all(each[-1] in "。！" and len(each) <= 100 for each in segments)
    assert spoken("他说：“早上好。”\n然后\n坐下。") == ["他说：“早上好。”", "然后坐下。"]


def test_short_sentences_join_but_not_the_first():
    assert spoken("Hi. Yes. No. That is all there is to it. Bye.") == [
        "Hi.",
        "Yes. No. That is all there is to it.",
        "Bye.",
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lines(newline):
    text = "First line.\nSecond line.\nOne sentence\nwrapped.\nNo stop\n \nNext".replace("\n", newline)
    expected = ["First line.", 0.15, "Second line.", 0.15, "One sentence wrapped.", 0.15, "No stop", 0.5, "Next"]
    assert plan(text) == plan(list(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Title\nText\n## Closed ##", ["Title", "Text", "Closed"]),
        ("**bold**, *it*, __b__, _i_, ~~gone~~ and `code`.", ["bold, it, b, i, gone and code."]),
        ("- one\n* two\n  wraps\n  + [x] three\n2) four", ["one", "two wraps", "three", "2) four"]),
        ('See [the words](https://a.b/c_(d) "T"), ![a cat](c.png) and [this][1].', ["See the words, a cat and this."]),
        ("[![Badge](b.svg)](https://x.y) Note[^1].\n\n[1]: https://x.y/z", ["Badge Note."]),
        ("Run:\n```python\nprint(1)\nexit now\n```\nDone.", ["Run:", "print(1)", "exit now", "Done."]),
        ("```\nnever closed", ["never closed"]),
        ("Hi 👋🏽 all👩‍👩‍👧 ❤️ 🇫🇷. Key 1️⃣!", ["Hi all.", "Key 1!"]),
        ("> Quoted\n> text.", ["Quoted text."]),
        ("| Name | Age |\n|---|:-:|\n| Ivy | 3 |", ["Name, Age", "Ivy, 3"]),
        ('<p>A <a href="x">b</a> &amp; c<br>d<!-- no --></p>\\*e', ["A b & c d", "*e"]),
        ("Go to https://www.example.com/a?b=c, or <http://x.org/y>.", ["Go to example.com, or x.org."]),
        ("\x1b[1;32m# Green\x1b[0m\x1b", ["Green"]),
        ("An [open bracket and a[0].", ["An open bracket and a 0."]),
        ("\ufeffSoft\xadly\x00 said\x01.", ["Softly said."]),
    ],
)
def test_markup_goes_and_words_stay(text, expected):
    assert spoken(text) == spoken(list(text)) == expected


@pytest.mark.parametrize("line", [".", "---", "* * *", "...", "==="])
def test_a_line_of_marks_is_a_pause(line):
    assert plan(f"One.\n\n{line}\n\nTwo.") == ["One.", 0.8, "Two."]
    assert plan(line) == [0.8]


@pytest.mark.parametrize(
    "tag", ["[pause:0.7]", "[Pause 700ms]", '<break time="0.7s"/>', "<break time='700ms' />", "\n\n[pause: .7s]\n\n"]
)
def test_a_pause_is_exactly_as_long_as_asked(tag):
    assert plan(f"Ready. {tag} Go.") == ["Ready.", 0.7, "Go."]


def test_an_endless_pause_is_refused():
    with pytest.raises(qtts.TextError, match="600 seconds"):
        plan("[pause:99999]")


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "1,250 $30 3/4 15%", "one thousand two hundred fifty thirty dollars three quarters fifteen percent"),
        ("en", "$4.75, $1, $2.5 million", "four dollars seventy-five, one dollar, two point five million dollars"),
        ("en", "At 9:05 on the 21st, in 1984", "At nine oh five on the twenty-first, in nineteen eighty-four"),
        (
            "en",
            "-3.14, 5-10, 007, mp3, 1990s",
            "minus three point one four, five to ten, zero zero seven, mp three, nineteen nineties",
        ),
        (
            "fr",
            "1 250, 30 €, 3/4, 1,5 %, 2e",
            "mille deux cent cinquante, trente euros, trois quarts, un virgule cinq pour cent, deuxième",
        ),
        ("de", "1.250, 1 €, 3/4, 15 %", "eintausendzweihundertfünfzig, ein Euro, drei Viertel, fünfzehn Prozent"),
        ("es", "$30 y ½ y 1º", "treinta dólares y un medio y primero"),
        ("it", "15%", "quindici per cento"),
        ("pt", "1/3", "um terço"),
        ("nl", "€ 21", "eenentwintig euro"),
    ],
)
def test_numbers(language, text, expected):
    assert " ".join(spoken(text, language=language, spell_numbers=True)) == expected


def test_a_family_may_spell_numbers_unless_told_not_to():
    rules = TextRules(spell_numbers=True)
    assert list(plan_text("21", {}, rules, "french")) == [Spoken("vingt-et-un")]
    assert list(plan_text("21", {"spell_numbers": False}, rules, "french")) == [Spoken("21")]
    with pytest.raises(qtts.OptionError, match="english"):
        plan("21", spell_numbers=True, language="ko")


def test_replacements_take_whole_words():
    replace = {"nginx": "engine x", "US": "U S", "C++": "C plus plus", "new york": "N Y", "new": "fresh", "京": "都"}
    text = "Nginx, nginxes and nginx let us use C++ in the US, in new\nyork or 北京"
    assert spoken(text, replace=replace) == [
        "engine x, nginxes and engine x let us use C plus plus in the U S, in N Y or 北都"
    ]
    with pytest.raises(qtts.OptionError, match="must map"):
        plan("a", replace=["a"])


@pytest.mark.parametrize("text", ["", " \n\t", "👋", "`[]`"])
def test_nothing_to_speak(text):
    with pytest.raises(qtts.TextError, match="nothing to speak"):
        plan(text)


def test_raw_changes_nothing():
    text = "# One. [pause:1] **Two**.\n\n3 👋"
    assert plan(list(text), raw=True) == [text]
    with pytest.raises(qtts.OptionError, match="raw"):
        plan(text, raw=True, segment_chars=50)


@pytest.mark.parametrize(
    ("arrived", "first"),
    [
        (["Hello there. "], "Hello there."),
        (["**Hello** there!\n"], "Hello there!"),
        (["早上好。"], "早上好。"),
        (["Half a sen", "tence", qtts.FLUSH], "Half a sentence"),
        (["An [open bracket. "], "An open bracket."),
        (["```\nAn open fence\n"], "An open fence"),
        (["word " * 17, "so far, and on we go "], "word " * 17 + "so far,"),
        (["See <!-- this. ", "x" * 2000], "See <!-- this."),
    ],
)
def test_speech_starts_without_waiting_for_more(arrived, first):
    def pieces():
        yield from arrived
        pytest.fail("it asked for more text")

    assert next(plan_text(pieces(), {}, TextRules(), None)) == Spoken(first)


WORDS = ["alpha", "Beta", "gamma7", "Дом", "早", "http", "pause"]
MARKS = [*' \n\r\t.,!?*_`#>-|[]()<&\\"。”“👋$%', " ", " ", ". ", "\n\n", "\r\n", "**", "```", "---", "1. ", "- "]
MARKS += ["Dr.", "a.m.", "4.", "75", "[pause:0.5]", "[pause", '<break time="1s"/>', "<b>", "](x)", "<!--", "-->"]
MARKS += ["&amp;", "https://a.b/", qtts.FLUSH]


def planned(pieces, **options):
    try:
        return plan(pieces, **options)
    except qtts.TextError:
        return []


@settings(max_examples=600)
@given(st.lists(st.sampled_from(WORDS * 3 + MARKS), max_size=60), st.randoms(use_true_random=True), st.booleans())
def test_no_way_of_cutting_a_text_changes_its_segments(tokens, random, spell):
    def cut(chance):
        pieces = [""]
        for atom in (atom for token in tokens for atom in (token if isinstance(token, str) else [token])):
            if atom is qtts.FLUSH:
                pieces += [atom, ""]
            else:
                pieces[-1:] = [pieces[-1], atom] if random.random() < chance else [pieces[-1] + atom]
        return planned(pieces, segment_chars=40, spell_numbers=spell)

    assert cut(0) == cut(0.3) == cut(1)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from([mark for mark in MARKS if mark not in ("<!--", "https://a.b/", "```", "(", "[")]), max_size=80
    )
)
def test_no_word_is_lost(marks):
    pieces = [piece for number, mark in enumerate(marks) for piece in (f" w{number}w ", mark)]
    heard = [
        word for segment in planned(pieces, segment_chars=40) if isinstance(segment, str) for word in segment.split()
    ]
    words = [word.strip(".,") for word in heard if word.startswith("w")]
    assert words == [f"w{number}w" for number in range(len(marks))]
