"""Which voice the planners give each segment, from tags and from quotation marks."""

import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qtts
from qtts.text.pieces import plan_as_it_arrives, plan_text, voices_named
from qtts.text.plan import QUOTED, More, Pause, Spoken, TextRules, Turn

SENTENCES, WORDS = TextRules(), TextRules(3000, word_by_word=True)
both_planners = pytest.mark.parametrize("rules", [SENTENCES, WORDS], ids=["sentences", "words"])


def lines(text, rules=SENTENCES, **options):
    return [(each.voice, each.text) for each in plan_text(text, options, rules, None) if isinstance(each, Spoken)]


@both_planners
@pytest.mark.parametrize(
    "tag",
    [
        "[voice:ryan]",
        " [Voice: Ryan] ",
        "[ VOICE = 'Ryan' ]",
        "\n[voice:\nryan]\n",
        "**[voice:ryan]**",
        "[voice：ｒｙａｎ]:",
    ],
)
def test_a_tag_holds_until_the_next(rules, tag):
    found = lines(f"Oh{tag}No.\n\nYes. [voice:] So.", rules)
    assert found == [(None, "Oh"), ("ryan", "No."), ("ryan", "Yes."), (None, "So.")]


@both_planners
@pytest.mark.parametrize("tag", ["[voice:]", "[voice: Default]", "[/voice]", '[voice:"]'])
def test_the_ways_back_to_the_calls_voice(rules, tag):
    assert lines(f"[voice:old  man] Go. {tag} No.", rules) == [("old man", "Go."), (None, "No.")]


@both_planners
def test_a_voice_outlasts_a_flush(rules):
    pieces = ["[voice:a]", qtts.FLUSH, "One", qtts.FLUSH, ' two [voice:] "Three', qtts.FLUSH, ' four," he said']
    expected = [("a", "One"), ("a", "two"), (QUOTED, '"Three'), (QUOTED, 'four,"'), (None, "he said")]
    assert lines(pieces, rules, quote_voice="b") == expected


@both_planners
def test_the_gap_between_voices_gives_way_to_a_longer_or_a_given_one(rules):
    text = "[voice:a] One [voice:b] two\n\n[voice:a] three [pause:0.05] [voice:b] four"
    assert [each.seconds for each in plan_text(text, {}, rules, None) if isinstance(each, Pause)] == [0.2, 0.5, 0.05]


def test_a_lines_markup_may_follow_a_tag():
    assert lines("[voice:a] # Title\n[voice:b] - item") == [("a", "Title"), ("b", "item")]


def test_what_is_no_tag_stays_text():
    assert lines("He said [voice breaking] no.") == [(None, "He said voice breaking no.")]
    assert lines("[voice:a] Hi.", raw=True) == [(None, "[voice:a] Hi.")]
    assert lines('She said "hi" to him.') == [(None, 'She said "hi" to him.')]
    assert voices_named("<think>[voice:x]</think> [voice:B] <!-- [voice:y] --> [voice:] [voice:a] [voice:b]") == [
        "b",
        "a",
    ]


def test_in_a_dialogue_a_named_voice_speaks_alone_and_takes_no_turn():
    text = "One.\n\n[voice:c] Two.\n\nThree.\n\n[voice:] Four.\n\nFive."
    items = list(plan_as_it_arrives(text, {"voice": ["a", "b"]}, WORDS, None))
    turns = [each.event.number for each in items if isinstance(each, More) and isinstance(each.event, Turn)]
    assert [each.voice for each in items if isinstance(each, Spoken)] == [None, "c", "c", None]
    assert turns == [0, 0, 0, 1, 2]


# Braces mark what is quoted.
QUOTATIONS = [
    '{"Wait,"} she said. {"It is late. Go home."} He went.',
    "{“Wait”,} she said, {“he told me ‘go’ and I went.”}",
    "{'I don't know,'} said Tom's aunt. The boys' hats were wet.",
    "{‘The boys’ hats are goin’ cheap,’} he said. {‘Yes’} said I.",
    "{'Thanks'} he said, {'and good night.'}",
    "{‘We went down to the shop to look for the boys’ hats.}\n\n{‘They were gone.’} He sighed.",
    "'Tis the rock 'n' roll of the '90s, so tell 'em. It was the 'ouse.",
    "{''Tis true,'} he said. {'Tis not,'} said I.",
    "He had {'been quite misunderstood'} and left.",
    "{« Bonjour, dit-il « à tous » ici »,} puis il partit.",
    "{„Komm her“,} sagte sie. {»Nein«,} sagte er.",
    "{”Hej”,} sa hon.",
    "彼は{「これは『本』です。」}と言った。",
    '他说{"你好"}就走了。她说：{“再见。”}然后走了。',
    '{"The first part.}\n\n{"The second part."} He stopped.',
    '{"Nobody closed this.}\n\nThe narrator goes on.',
    'A 12" pipe and a man of 6\'2" came. A stray one." Still the narrator.',
    '{"It is 6" long,"} he said. {"Room 101"} was the answer. {"Go."}',
    'He said—{"Stop—"}and fell.',
    "{&quot;Go,&quot;} he said. {*“Now.”*}",
    '{"Wait [pause:1] for me,"} he said.',
]


@both_planners
@pytest.mark.parametrize("marked", QUOTATIONS)
def test_quoted_speech_is_found(rules, marked):
    def letters(text):
        return re.sub(r"&quot;|\[pause:1\]|\W", "", text)

    parts = enumerate(re.split("[{}]", marked))
    expected = [(QUOTED if at % 2 else None, letter) for at, part in parts for letter in letters(part)]
    found = lines(re.sub("[{}]", "", marked), rules, quote_voice="b")
    assert [(voice, letter) for voice, text in found for letter in letters(text)] == expected


def test_a_tag_outranks_the_quote_voice():
    found = lines('[voice:a] "One," he said. "Two [voice:] three," he said.', quote_voice="b")
    assert [voice for voice, _ in found] == ["a", "a", QUOTED, None]


def test_a_quotation_is_spoken_before_it_is_closed():
    def pieces():
        yield "‘It is late. We"
        pytest.fail("It waited for more.")

    assert next(plan_text(pieces(), {"quote_voice": "b"}, SENTENCES, None)) == Spoken("‘It is late.", voice=QUOTED)


PARTS = [*"\"'‘’“”«»「」 ,.\n6", " ", "\n\n", "boys", "Tis", "Go", "[voice:a]", "[voice:]", "[voice", "[pause]", ":"]


@both_planners
@settings(max_examples=100)
@given(st.lists(st.sampled_from(PARTS), max_size=30), st.sets(st.integers(0, 100)))
def test_cuts_between_pieces_change_nothing(rules, parts, cuts):
    text = "".join(parts)
    pieces = (text[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None]))
    cut, whole = (list(plan_as_it_arrives(each, {"quote_voice": "b"}, rules, None)) for each in (pieces, iter([text])))
    assert cut == whole
