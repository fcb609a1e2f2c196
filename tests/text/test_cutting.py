"""Where a sentence that is over the limit is cut."""

import itertools

import pytest

from qtts.families.pocket import FAMILY
from qtts.text.pieces import plan_text
from qtts.text.plan import Spoken, TextRules

PLAIN = TextRules()


def parts(text, rules=PLAIN, **options):
    def plan(pieces):
        return [item.text for item in plan_text(pieces, options, rules, None) if isinstance(item, Spoken)]

    assert plan(text) == plan(iter(text))
    return plan(text)


def test_the_last_word_is_not_left_alone():
    first = "The narrow road ran on between the old stone walls and the flooded meadows"
    second = "until it reached the gate of the largest farm in the whole of County Durham."
    assert parts(f"{first} {second}", FAMILY.text) == [first, second]


@pytest.mark.parametrize(
    "marked",
    [
        "When the rain stopped, |we walked to the mill and sat by the pond.",
        "We walked down to the old mill |and sat beside the pond, he said.",
        "We took the long road home; |it was late, and nobody said a word.",
        "We all went to the old mill |(the one that burnt down last year).",
        "Nous avons marché très longtemps |parce que le pont était fermé.",
        "Wir gingen den langen Weg zurück |und sahen dabei die alte Mühle.",
        "Abbiamo camminato molto a lungo |perché il ponte era ancora chiuso.",
        "Caminamos durante muchas horas |porque el puente estaba cerrado.",
        "Nós andamos muitas horas ontem |porque a ponte estava fechada.",
        "Wij liepen gisteren heel lang |omdat de oude brug gesloten was.",
        "Мы очень долго шли вдоль реки |и наконец увидели старую мельницу.",
        "我们沿着河边走了很久，|终于看见了那座古老的磨坊。",
        "私たちは長い川に沿って|古いレストランまで歩きました。",
    ],
)
def test_a_cut_falls_between_phrases(marked):
    assert parts(marked.replace("|", ""), segment_chars=60) == [part.strip() for part in marked.split("|")]


def test_parts_are_even():
    assert [len(part.split()) for part in parts("word " * 22, segment_chars=100)] == [11, 11]
    assert parts("x" * 102, segment_chars=100) == ["x" * 51] * 2


@pytest.mark.parametrize(
    "kept", ["40 000", "5 km", "$ 4", "2,5 Mio. Euro", "3 million dollars", "Fri, Dec. 25, 2020", "5 – 7", "3. Mai"]
)
def test_a_cut_keeps_a_number_with_its_words(kept):
    for before in range(8, 24):
        text = "word " * before + kept + " word" * (24 - before)
        found = parts(text, segment_chars=100, language="de")
        assert len(found) > 1 and any(kept in part for part in found) and " ".join(found) == text


def test_numbers_alone_are_still_cut_at_a_space():
    assert parts("10 20 30 40", segment_chars=45) == ["10 20", "30 40"]


@pytest.mark.parametrize("piece", ["word ", "早", "x", "7 "])
def test_a_sentence_without_end_is_spoken_as_it_comes(piece):
    def pieces():
        yield from itertools.repeat(piece, 400 // len(piece))
        pytest.fail("it waited for more than four times the limit")

    assert isinstance(next(plan_text(pieces(), {"segment_chars": 100}, TextRules(), None)), Spoken)


def test_no_length_leaves_a_stray_word():
    for count in range(13, 70):
        found = parts("word " * count, segment_chars=60)
        assert all(len(part.split()) >= 4 and len(part) <= 60 for part in found)


@pytest.mark.parametrize(
    "marked",
    [
        "老船工问道：“你从哪里来，又要到哪里去？\n”|那少年答道：“我从山那边来，要到海边去看一看。”",
        "Наша новая мастерская находится по адресу: г. Тверь, улица Садовая.",
    ],
)
def test_a_sentence_within_the_limit_is_one_segment(marked):
    assert parts(marked.replace("|", "")) == marked.replace("\n", "").split("|")
