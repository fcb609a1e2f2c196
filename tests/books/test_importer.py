"""Finding where a book goes on, when its finished segments were split and spelt in another way."""

import random

import pytest

from qtts.books.document import Block, Chapter, Document
from qtts.books.selection import Selection
from qtts.books.work import importer
from qtts.books.work.planning import Planned, plan_book
from qtts.text.plan import Spoken, TextRules

MORE = " ".join(f"line{'abcdefghij'[at % 10]} of {'klmnopq'[at % 7]}{'rstuvwxyz'[at % 9]}." for at in range(60))


def spliced(text, finished, word_by_word=False, **options):
    """What is spoken anew, and the whole plan. The old segments have the index -1."""
    rules = TextRules(spell_numbers=True, word_by_word=word_by_word)
    plan = list(plan_book(Selection.of(Document([Chapter("", [Block("unread", text)])])), options, rules, None))
    whole = importer.spliced([Planned(1, -1, Spoken(each), (Spoken(each),)) for each in finished], plan)
    return " ".join(each.spoken.text for each in whole if each.index >= 0), whole


@pytest.mark.parametrize("word_by_word", [False, True], ids=["sentences", "words"])
@pytest.mark.parametrize(
    ("text", "finished", "expected"),
    [
        ("One two three. Four.", ["One", "two"], "three. Four."),
        ("One two. Three four.", ["One two. Three four."], ""),
        ("No. " * 50 + "Yes.", ["No. " * 48], "No. No. Yes."),
        ("Pay $4m. " * 40 + "Go.", ["Pay four dollars m."] * 39, "Pay four million dollars. Go."),
        ("777,777 " * 3, ["seven hundred seventy-seven thousand seven hundred seventy-seven"] * 2 + ["seven"],
         "hundred seventy-seven thousand seven hundred seventy-seven"),
        ("It is 21 now.", ["It is twenty-"], "one now."),
        ("It is 20 °C. Go out.", ["It is twenty °C."], "Go out."),
        ("It is 20 °C. Go out.", ["It is 20 °C."], "Go out."),
        ("On March 3, 2021 we met 2 men.", ["On March 3,"], "third, twenty twenty-one we met two men."),
        ("Ring 555-0173 now.", ["Ring five hundred fifty-five to"], "five five five, zero one seven three now."),
        ("Once it was postponed. Then not.", ["nce it was post- poned."], "Then not."),
        ("He left. 5 stayed.", ["He left.", "page 17"], "five stayed."),
        ("Hi. Ann sailed to the harbour, too.", ["Hi.", "Open with the harbour,"], "Ann sailed to the harbour, too."),
        (f"Hi. {MORE} She came back to us in the spring. End.", ["Hi.", "She came back to us in the spring."], "End."),
        ("Who?\n\n[Thief]: ...only the baker\n\nCome in, sir.\n\nNo.", ["Who?", "Come in, sir."], "No."),
        ("Go.\n\n1. Mix it.", ["Go.", "Nobody sees this line."], "one. Mix it."),
        ("He came 1st. Good.", ["He came oneth."], "Good."),
        ("Chapter IV\n\nAnn left.", ["Chapter IV"], "Ann left."),
        ("So . . . home. Now go.", ["So. home."], "Now go."),
        ("Bon été à vous.", ["Bon e\u0301te\u0301"], "à vous."),
        ("早上好，今天很好。", ["早上好，今天"], "很好。"),
    ],
    ids=lambda value: str(value)[:20],
)  # fmt: skip
def test_what_is_left(word_by_word, text, finished, expected):
    rest, whole = spliced(text, finished, word_by_word)
    assert [each.spoken.text for each in whole if each.index < 0] == finished
    assert rest.endswith(expected)
    if MORE not in text:  # or else that passage, which was left out, is spoken too
        assert len(rest.split()) <= len(expected.split()) + 5
    if MORE not in text and "[Thief]" not in text:
        assert rest == expected or any(each.doubt for each in whole)


def test_a_passage_that_was_left_out_is_spoken_in_its_place():
    _, whole = spliced(
        f"Hi there all.\n\n{MORE}\n\nShe came back to us. End.", ["Hi there all.", "She came back to us."]
    )
    assert " ".join(each.spoken.text for each in whole) == f"Hi there all. {MORE} She came back to us. End."


def test_a_word_that_has_changed_is_reported():
    _, whole = spliced(
        "Anna came to the port by the old road that runs along the shore. End.",
        ["Anna came to the harbour by the old road that runs along the shore."],
    )
    assert "other words" in whole[0].doubt


@pytest.mark.parametrize(
    ("text", "finished"),
    [
        (MORE, ["It was a dark and stormy night of rain."] * 9),
        ("Title\n\nText here", ["TitleText"]),
        ("Hi. She came back. End.", ["Hi.", MORE, "She came back."]),
    ],
    ids=["another", "no word alike", "an excerpt"],
)
def test_clips_that_are_mostly_unlike_the_book_have_no_place_in_it(text, finished):
    rest, whole = spliced(text, finished)
    assert rest.split() == text.split() and all(each.index >= 0 for each in whole)


def test_a_long_book_is_compared_a_window_at_a_time(monkeypatch):
    words = random.Random(0).choices([f"{a}o{b}a" for a in "bdfghjklmnprst" for b in "bdfghjklmnprst"], k=6000)
    text = " ".join(word + "." * (at % 13 == 12) for at, word in enumerate(words))
    finished = [" ".join(words[at : at + 17]) + " page" * (at % 10 == 0) for at in range(0, 5100, 17)]
    matcher, cells = importer.SequenceMatcher, []

    def counted(junk, a, b, auto):
        cells.append(len(a) * len(b))
        return matcher(junk, a, b, auto)

    monkeypatch.setattr(importer, "SequenceMatcher", counted)
    assert spliced(text, finished)[0].replace(".", "").split() == words[5100:]
    assert sum(cells) < 500 * 5100


def test_the_rest_of_a_segment_keeps_its_voice_and_its_speaker():
    for word_by_word in (False, True):
        rest = spliced("[voice:a] One two three.", ["One"], word_by_word)[1][1]
        assert rest.spoken == Spoken("two three.", voice="a")
    rest = spliced("Who is there?\n\nOnly me, your friend.", ["Who is there? Only me,"], True, voice=["a", "b"])[1][1]
    assert [getattr(item.event, "number", item.event) for item in rest.items[1:]] == [0, 1, "your", "friend.", None]
