"""Both forms of a text: replacements, spelt numbers, and the limit of a segment."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtts.engine.words import ModelWords, WordEstimator
from qtts.text.pieces import plan_as_it_arrives, plan_text
from qtts.text.plan import More, Spoken, TextRules
from qtts.text.spelling import spell_numbers
from qtts.text.split.cutting import spoken_weight
from qtts.text.tokens import written_form

SENTENCES, WORDS = TextRules(), TextRules(3000, word_by_word=True)
both_planners = pytest.mark.parametrize("rules", [SENTENCES, WORDS], ids=["sentences", "words"])
LONG = "123,456,789,012"


def segments(text, rules=SENTENCES, **options):
    return [item for item in plan_text(text, options, rules, None) if isinstance(item, Spoken)]


def said(text, rules=SENTENCES, **options):
    return " ".join(segment.text for segment in segments(text, rules, **options))


def words(segment):
    found = WordEstimator(segment.text, 0, 1, segment.tokens).until(1, 1, last=True)
    return [(word.text, word.written) for word in found]


@both_planners
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Kelynch paid ($5).", [("Kel-inch", "Kelynch"), ("paid", "paid"), ("(five", "($5)."), ("dollars).", "")]),
        ("In New York now", [("In", "In"), ("NYC", "New York"), ("now", "now")]),
        ("At 15km/h", [("At", "At"), ("fifteen", "15km/h"), ("clicks", "")]),
        ("um so um well um", [("so", "um so um"), ("well", "well um")]),
        ("去北京。", [("去", "去"), ("北", "北"), ("都。", "京。")]),
    ],
)
def test_the_first_spoken_word_carries_what_was_written(rules, text, expected):
    replace = {"Kelynch": "Kel-inch", "New York": "NYC", "km/h": "clicks", "um": "", "京": "都"}
    (segment,) = segments(text, rules, spell_numbers=True, replace=replace)
    assert written_form(segment.tokens) == text
    if rules is SENTENCES or text.isascii():  # no model that takes words speaks Chinese
        assert words(segment) == expected


def test_a_model_may_split_words_and_drop_marks():
    (segment,) = segments("It’s ( nginx ) at 10:30 or so", WORDS, replace={"nginx": "engine x"})
    timed = [(word, at) for at, word in enumerate(["It's", "engine", "x", "at", "10", "30", "or", ""])]
    found = ModelWords(timed, 0, 1, segment.tokens).within(9)
    assert [word.written for word in found] == ["It’s (", "nginx", ")", "at", "10:30", "", "or"]


@both_planners
@pytest.mark.parametrize(
    ("text", "replace", "expected"),
    [
        ("O’Neil and O'Neil", {"O'Neil": "Oh Neel"}, "Oh Neel and Oh Neel"),
        ("O’Neil and O'Neil", {"O’Neil": "Oh Neel"}, "Oh Neel and Oh Neel"),
        ("Zoë, Zoe\u0308, Zoe", {"Zoë": "Zo-ee"}, "Zo-ee, Zo-ee, Zoe"),
        ("Élan, E\u0301lan", {unicodedata.normalize("NFD", "élan"): "verve"}, "verve, verve"),
        ("15km/h, 1.5km/h, akm/h", {"km/h": "clicks"}, "15 clicks, 1.5 clicks, akm/h"),
        ("1st 1990s 5s mp3s 3D", {"st": "street", "s": "secs", "3": "three"}, "1st 1990s 5 secs mp3s 3D"),
        ("R&D in C++17", {"&": "and", "C++": "C plus plus"}, "R and D in C plus plus 17"),
        ("Polish polish Us US", {"polish": "a", "Polish": "b", "US": "c"}, "b a Us c"),
        ("New\xa0York, New York City", {"New York": "a", "York City": "b"}, "a, a City"),
        ("a b", {"a": "b", "b": "c"}, "b c"),
    ],
)
def test_what_an_entry_matches(rules, text, replace, expected):
    assert said(text, rules, replace=replace) == expected


@both_planners
@pytest.mark.parametrize(
    ("text", "replace", "expected"),
    [
        ("Pay $5 or $6", {"$5": "a fiver"}, "Pay a fiver or six dollars"),
        ("Run 5 km", {"km": "m"}, "Run five m"),
        ("In Q3", {"Q3": "quarter 3"}, "In quarter three"),
        ("Give it intravenously", {"intravenously": "IV"}, "Give it IV"),
        ("Chapter XIV", {"Chapter": "Part"}, "Part fourteen"),
    ],
)
def test_a_replacement_wins_over_the_speller(rules, text, replace, expected):
    assert said(text, rules, replace=replace, spell_numbers=True) == expected


def test_ten_thousand_entries():
    replace = {f"word{number} x": f"said{number}" for number in range(10_000)}
    assert said("Word0 x, word9999 x, word10000 x, word5 y", replace=replace) == "said0, said9999, word10000 x, word5 y"


@pytest.mark.parametrize("options", [{"spell_numbers": True}, {}, {"language": "korean"}])
def test_the_limit_counts_numbers_as_they_are_said(options):
    text = " ".join([LONG] * 29)
    found = segments(text, **options)
    assert max(len(spell_numbers(segment.text, "english")) for segment in found) <= 300
    assert " ".join(written_form(segment.tokens) for segment in found) == text
    assert all(segment.tokens[0].written.strip() == LONG for segment in found)


def test_digits_that_the_model_says_are_cut_only_if_they_are_no_number():
    assert [segment.text for segment in segments(f"See {LONG} now", segment_chars=20)] == ["See", LONG, "now"]
    assert [segment.text for segment in segments("7" * 300)] == ["7" * 30] * 10
    assert all(len(segment.text.split()) <= 25 for segment in segments(" ".join([LONG] * 90), WORDS))


@both_planners
def test_a_cut_inside_a_spelt_number(rules):
    text = f"We owe ${LONG}, they say."
    found = segments(text, rules, spell_numbers=True, segment_chars=20)
    assert " ".join(segment.text for segment in found) == spell_numbers(text, "english")
    forms = [written_form(segment.tokens) for segment in found]
    assert "" in forms and " ".join(filter(None, forms)) == text


PHRASES = """
    the | fish. | Then | so, | on March 3, 2021 | 5 km | 5 min. | $4 million | 12:30 p.m. | 1 1/2 cups | Chapter IV |
    Henry VIII | chapter. | I | 1,234,567 | 20 °C | 555-0173 | New York | 1 h 20 min | Mon, 4 May 2020 |
    No. 5 | 3 - 4
"""


@settings(max_examples=60)
@given(st.lists(st.sampled_from([each.strip() for each in PHRASES.split("|")]), min_size=1, max_size=25))
def test_readings_depend_on_neither_the_planner_nor_the_limit(phrases):
    text, options = "So " + " ".join(phrases), {"spell_numbers": True, "replace": {"New York": "NYC"}}
    whole, cut = (segments(text, segment_chars=limit, **options) for limit in (5000, 40))
    expected = " ".join(segment.text for segment in whole)
    assert said(text, WORDS, **options) == " ".join(segment.text for segment in cut) == expected
    assert max(spoken_weight(segment.text) for segment in cut) <= 40
    assert " ".join(filter(None, (written_form(segment.tokens) for segment in cut))) == text


@pytest.mark.parametrize(("arrived", "least"), [("One word ", 2), ("It is 5 at the old shop ", 7), ("7 " * 40, 24)])
def test_words_are_given_before_the_text_ends(arrived, least):
    given_out = []

    def pieces():
        yield arrived
        assert len(given_out) >= least

    for item in plan_as_it_arrives(pieces(), {"spell_numbers": True}, WORDS, None):
        given_out += [item] if isinstance(item, More) and isinstance(item.event, str) else []


def test_a_number_that_fits_is_not_cut_at_its_own_comma():
    found = segments("So on March 3, 2021 we all went home.", spell_numbers=True, segment_chars=40)
    assert [written_form(segment.tokens) for segment in found] == ["So on March 3, 2021", "we all went home."]


@both_planners
def test_a_sign_after_a_short_form_belongs_to_its_number(rules):
    found = said("Es sind 5 Mio. € mehr.", rules, spell_numbers=True, language="de")
    assert found == "Es sind fünf Millionen Euro mehr."


@both_planners
@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Müller kommt am 3. März, schöne Grüße.", "german"),
        ("Le 1er août à Noël, ça coûte 21 €.", "french"),
        ("Voir l'éd. Gallimard, par É. Zola. À demain.", "french"),
        ("Tiếng Việt, мой ёж, 안녕하세요, がっこうでパン。", "english"),
    ],
)
def test_an_accent_that_was_saved_apart_joins_its_letter(rules, text, language):
    apart, options = unicodedata.normalize("NFD", text), {"language": language, "spell_numbers": True}
    assert said(apart, rules, **options) == said(list(apart), rules, **options) == said(text, rules, **options)


def test_what_has_no_accent_to_join_is_left_as_written():
    text = "Τι κάνεις\u037e \u0645\u0651\u064e \u0958"  # NFC would replace, reorder or split these
    assert said(text) == text
