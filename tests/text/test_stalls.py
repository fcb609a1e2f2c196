"""A source that stalls. Stalls are counted in the watch's own ticks, so no result depends on the machine's speed."""

import asyncio
import threading

import pytest

import qtts
from qtts.engine.request import CallListener
from qtts.text.pieces import plan_as_it_arrives, plan_text
from qtts.text.plan import Spoken, TextRules, whole_segments
from qtts.text.split import stalls
from support.scripted import scripted_model

STALL = "|"
FIRST = "This is the first sentence, and it is long enough."
WORDS = TextRules(3000, word_by_word=True)


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(stalls, "_TICK_SECONDS", 0.0005)


class Listener:
    def __init__(self, is_dry=True, silence=9.0):
        self.is_dry, self.silence, self.is_stalled, self.ticks, self.asked_at = is_dry, silence, False, 0, []
        self.resume, self.heard = threading.Event(), []

    def has_left(self):
        self.ticks += self.is_stalled
        if self.ticks > stalls._STALL_TICKS + 3:
            self.ticks, self.is_stalled = 0, False
            self.heard.append(STALL)
            self.resume.set()
        return False

    def is_running_dry(self):
        self.asked_at += [self.ticks] if self.is_stalled else []
        return self.is_dry and self.is_stalled

    def silent_seconds(self):
        return self.silence if STALL in self.heard else 0.0

    def source(self, text):
        for character in text:
            if character == STALL:
                self.resume.clear()
                self.is_stalled = True
                assert self.resume.wait(60)
            else:
                yield character


def heard(text, listener=None, rules=None, language=None, **options):
    """Segments and pauses, with STALL where the source went on."""
    listener = listener or Listener()
    for item in whole_segments(
        plan_as_it_arrives(listener.source(text), options, rules or TextRules(), language, listener)
    ):
        listener.heard.append(item.text if isinstance(item, Spoken) else round(item.seconds, 3))
    return listener.heard


def whole(text, rules=None, language=None, **options):
    items = plan_text(text, options, rules or TextRules(), language)
    return [item.text if isinstance(item, Spoken) else item.seconds for item in items]


@pytest.mark.parametrize("rules", [TextRules(), WORDS], ids=["sentences", "words"])
@pytest.mark.parametrize(
    "text, before, after",
    [
        ("Let me look that up. |It is warm.", "Let me look that up.", ["It is warm."]),
        ("Let me find out.| It is warm.", "Let me find out.", ["It is warm."]),
        ("No.| Never.", "No.", ["Never."]),
        ("It was in 2024. |Yes.", "It was in 2024.", ["Yes."]),
        ("It costs $5 today.| Yes.", "It costs $5 today.", ["Yes."]),
        ("Really?|! Yes.", "Really?", ["Yes."]),
        ("我查一下。|今天很热。", "我查一下。", ["今天很热。"]),
        ("他说：“好。”|走吧。", "他说：“好。”", ["走吧。"]),
        ('She said "Wait."| Then go.', 'She said "Wait."', ["Then go."]),
        ('She said "Wait.|" Then go.', 'She said "Wait.', ["Then go."]),
        ("**One moment.**| Done.", "One moment.", ["Done."]),
        ("**One moment.|**\nDone.", "One moment.", ["Done."]),
        ("One moment! 😊|", "One moment!", []),
        ("One moment.|\n\nDone.", "One moment.", ["Done."]),
        ("One moment.| [pause:2] Done.", "One moment.", [2.0, "Done."]),
        ("One moment.| - 5 is low.", "One moment.", ["- 5 is low."]),
        ("One moment. <tool_call>Hidden. |Too.</tool_call> Done.", "One moment.", ["Done."]),
        ("See [this one.|](http://a.b/c) Done.", "See this one.", ["Done."]),
    ],
)
def test_a_finished_sentence_is_spoken_during_a_stall(text, before, after, rules):
    if rules is WORDS:
        after = [each.removeprefix("- ") if isinstance(each, str) else each for each in after]  # it starts at a word
    assert heard(text, rules=rules) == [before, STALL, *after]


def test_a_short_sentence_does_not_wait_to_join_the_next():
    assert heard(f"{FIRST} Wait. |Done.") == [FIRST, 0.15, "Wait.", STALL, "Done."]


@pytest.mark.parametrize(
    "text",
    [
        "It is 4.|75 now.",
        "Ask Dr.| Ames.",
        "Ask Dr. |Ames.",
        "The U.S. |Navy.",
        "See Fig.| 3 now.",
        "1. |One",
        "So,| on",
    ],
)
def test_what_may_go_on_waits(text):
    assert heard(text) == [STALL, *whole(text.replace(STALL, ""))]


def test_a_german_ordinal_waits():
    assert heard("Es ist der 3. |Mai.", language="german") == [STALL, "Es ist der 3. Mai."]


def test_nothing_changes_while_the_listener_has_enough():
    assert heard(f"{FIRST} Wait. |Done.", Listener(is_dry=False)) == [FIRST, STALL, 0.15, "Wait. Done."]


def test_a_short_gap_is_no_stall():
    heard("Wait.| Done.", listener := Listener())
    assert min(listener.asked_at) >= stalls._STALL_TICKS - 1


def test_the_part_of_a_gap_that_was_not_heard_is_kept():
    assert heard("Wait.|\n\nDone.", Listener(silence=0.2)) == ["Wait.", STALL, 0.3, "Done."]
    assert heard("Wait.|\nDone.", Listener(silence=0.0)) == ["Wait.", STALL, 0.15, "Done."]


def readers():
    return {thread for thread in threading.enumerate() if thread.name == "qtts-text"}


def test_a_stream_speaks_while_its_source_waits_and_leaves_no_thread():
    tts, before = scripted_model()[0], readers()
    spoken, closed, threads = threading.Event(), threading.Event(), set()

    def source():
        try:
            yield from ["say3", None, "", " now."]
            assert spoken.wait(60)
            while True:
                threads.add(threading.current_thread())
                yield " say3 again. [pause:0]"
        finally:
            closed.set()

    texts = []
    with tts.stream(source()) as stream:
        for chunk in stream:
            if chunk.segment:
                texts.append(chunk.segment.text)
                spoken.set()
            if len(texts) == 3:
                break
    assert texts == ["say3 now.", "say3 again.", "say3 again."]
    assert closed.wait(60) and len(threads) == 1
    for thread in readers() - before:
        thread.join(60)
    assert readers() <= before


def test_an_asynchronous_source_may_stall():
    async def run():
        spoken, texts = asyncio.Event(), []

        async def source():
            yield "say3 now."
            await asyncio.wait_for(spoken.wait(), 60)
            yield " say4 then."
            yield None

        async for chunk in scripted_model()[0].astream(source()):
            if chunk.segment:
                texts.append(chunk.segment.text)
                spoken.set()
        return texts

    assert asyncio.run(run()) == ["say3 now.", "say4 then."]


def test_a_stream_that_is_not_live_is_not_watched(monkeypatch):
    monkeypatch.setattr(CallListener, "has_left", lambda self: True)  # which would end the text
    assert [each.text for each in scripted_model()[0].speak(iter(["say3 now."])).segments] == ["say3 now."]


def test_empty_pieces_are_passed_over():
    assert whole([None, "Hel", "", None, "lo.", None]) == ["Hello."]
    with pytest.raises(qtts.TextError, match="nothing to speak"):
        whole([None, ""])
