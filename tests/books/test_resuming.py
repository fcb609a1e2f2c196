"""Finding where a book goes on, when its finished segments were split and spelt in another way."""

import pytest

from qtts.books.resuming import find_place
from qtts.text.pieces import plan_as_it_arrives, plan_text
from qtts.text.plan import Spoken, TextRules, after, whole_segments

MORE = " ".join(f"line{'abcdefghij'[at % 10]} of {'klmnopq'[at % 7]}{'rstuvwxyz'[at % 9]}." for at in range(60))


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
        ("On March 3, 2021 we met 2 men.", ["On March 3,"], "2021 we met two men."),
        ("Ring 555-0173 now.", ["Ring five hundred fifty-five to"], "five five five, zero one seven three now."),
        ("Once it was postponed. Then not.", ["nce it was post- poned."], "Then not."),
        ("Title\n\nText here", ["TitleText"], "here"),
        ("He left. 5 stayed.", ["He left.", "page 17"], "five stayed."),
        ("Hi. Ann sailed to the harbour, too.", ["Hi.", "Open with the harbour,"], "Ann sailed to the harbour, too."),
        (f"Hi. {MORE} She came back to us in the spring. End.", ["Hi.", "She came back to us in the spring."], "End."),
        ("Who?\n\n[Thief]: ...only the baker\n\nCome in, sir.\n\nNo.", ["Who?", "Come in, sir."], "No."),
        ("Go.\n\n1. Mix it.", ["Go.", "Nobody sees this line."], "one. Mix it."),
        ("He came 1st. Good.", ["He came oneth."], "Good."),
        ("Chapter IV\n\nAnn left.", ["Chapter IV"], "Ann left."),
        ("So . . . home. Now go.", ["So. home."], "Now go."),
        ("Hi. She came back. End.", ["Hi.", MORE, "She came back."], "End."),
        ("Bon été à vous.", ["Bon e\u0301te\u0301"], "à vous."),
        ("早上好，今天很好。", ["早上好，今天"], "很好。"),
    ],
    ids=lambda value: str(value)[:20],
)  # fmt: skip
def test_what_is_left(word_by_word, text, finished, expected):
    arguments = text, {}, TextRules(spell_numbers=True, word_by_word=word_by_word), None
    place = find_place([item for item in plan_text(*arguments) if isinstance(item, Spoken)], finished)
    rest = whole_segments(after(plan_as_it_arrives(*arguments), place))
    assert " ".join(item.text for item in rest if isinstance(item, Spoken)) == expected


def test_a_dialogue_goes_on_with_the_right_speaker():
    arguments = "Who is there?\n\nOnly me, your friend.", {"voice": ["a", "b"]}, TextRules(word_by_word=True), None
    place = find_place(list(plan_text(*arguments)), ["Who is there? Only me,"])
    _, *rest = after(plan_as_it_arrives(*arguments), place)
    assert [getattr(item.event, "number", item.event) for item in rest] == [0, 1, "your", "friend.", None]
