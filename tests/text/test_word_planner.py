import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtts.text.plan import More, Pause, Spoken, TextRules, Turn, whole_segments
from qtts.text.planner import PARAGRAPH_SECONDS, WordPlanner

REPLACE = {"New York City": "the city", "New York": "Noo Yawk"}
PARTS = [
    "New",
    "York",
    "City",
    "go.",
    "12",
    "é",
    " ",
    " ",
    "\n",
    "\n\n",
    "**",
    "# ",
    ",",
    "|",
    "-",
    '<break time="1.5s"/>',
    "x" * 150,
]


def plan(pieces, **options):
    planner = WordPlanner(options, TextRules(3000, word_by_word=True), "english")
    return list(planner.plan(planner.clean(iter(pieces))))


def segments(text, **options):
    return list(whole_segments(plan([text], **options)))


@settings(max_examples=100)
@given(st.lists(st.sampled_from(PARTS), max_size=25), st.sets(st.integers(0, 120)), st.booleans())
def test_cuts_between_pieces_change_nothing(parts, cuts, is_dialogue):
    text, options = "".join(parts), {"replace": REPLACE, "segment_chars": 30, "voice": ["a", "b"][: 1 + is_dialogue]}
    pieces = [text[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]
    assert plan(pieces, **options) == plan([text], **options)


def test_pauses_are_exact():
    found = segments('One.\n\n<break time="1.25s"/>\n\nTwo.\n\nThree.')
    assert found == [Spoken("One."), Pause(1.25), Spoken("Two."), Pause(PARAGRAPH_SECONDS), Spoken("Three.")]


def test_replacements_span_words():
    found = segments("In New York City, (New\nYork) and New Delhi.", replace=REPLACE)
    assert found == [Spoken("In the city, (Noo Yawk) and New Delhi.")]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("| Year   | Staff |\n|---|---|\n| 2023 | 50% |", "Year, Staff 2023, 50%"),
        ("| | Has it |\n| Yes ✅ | **very** much [1] | so |", "Has it Yes, very much, so"),
        ("Buy **eggs** , too.", "Buy eggs, too."),
    ],
)
def test_markup_leaves_no_comma_as_a_word_of_its_own(text, said):
    assert segments(text) == [Spoken(said)]


def test_a_paragraph_is_a_turn_in_a_dialogue():
    events = [item.event for item in plan(["A.\n\n\n\nB.\n\nC."], voice=["a", "b"]) if isinstance(item, More)]
    assert events == [Turn(0), "A.", Turn(1), "B.", Turn(2), "C.", None]
