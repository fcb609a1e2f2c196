"""The page's own routes, without a browser."""

import json

import httpx
import pytest

from qtts.server.page.lines import Lines
from qtts.text.pieces import plan_as_it_arrives
from qtts.text.plan import Spoken, TextRules, whole_segments
from qtts.text.tokens import written_form
from support.server_clients import refusal


def events_of(server, **request):
    lines = httpx.post(f"{server.url}/page/api/speech", json=request, timeout=60).text.splitlines()
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


def test_only_the_pages_own_files_are_served_and_they_may_load_nothing_else(server):
    assert "default-src 'self'" in httpx.get(server.url).headers["content-security-policy"]
    assert httpx.get(f"{server.url}/page/page.js").headers["content-type"].startswith("text/javascript")
    assert httpx.get(f"{server.url}/page/__init__.py").status_code == 404


def test_the_pages_route_gives_each_sentence_as_written_and_why_it_ended(server):
    request = {"input": "Pay $5.", "model": "pocket", "spell_numbers": True, "max_new_tokens": 3}
    events = events_of(server, **request)
    assert events[0] == {"type": "sentence", "index": 0, "text": " Pay $5.", "start": 0}
    assert {"type": "sentence", "index": 0, "text": " Pay $5.", "end": pytest.approx(0.24), "finish": "limit"} in events
    assert events[-1] == {"type": "done"}


@pytest.mark.parametrize("word_by_word", [False, True])
@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("| Year | Staff |\n|---|---|\n| 2023 | 150 |\n| 2024 | $310 |", "Year, Staff\n2023, 150\n2024, $310"),
        ("Buy:\n- **eggs** , big. Two.\n- [ham](http://a.b/eggs)\n1. eggs", "Buy:\neggs, big. Two.\nham\n1. eggs"),
        ("Year\tStaff\r\n2023\t150\r\n2023\t150", "Year Staff\n2023 150\n2023 150"),
        ("<ul><li>One</li><li>Two</li></ul>", "One\nTwo"),
        ("One. [pause:1] 1 more.\n<think>\nOne\n</think>\n🎉 One.", "One. 1 more.\nOne."),
        ("- Cafe\u0301\n- E\u0301clair", "Café\nÉclair"),
        ("- 苹果\n- 梨", "苹果\n梨"),
        (
            "你好。[pause:1]他说：“好。”[pause:1]“走吧。” [pause:1] OK. [pause:1] 好。",
            "你好。他说：“好。”“走吧。” OK. 好。",
        ),
    ],
)
def test_segments_get_their_line_breaks_back(text, shown, word_by_word):
    lines, items = Lines(text, False), plan_as_it_arrives(text, {}, TextRules(word_by_word=word_by_word), None, None)
    written = [written_form(item.tokens) for item in whole_segments(items) if isinstance(item, Spoken)]
    assert "".join(lines.restore(each, has_ended=True) for each in written).strip() == shown


def test_a_saved_voice_and_a_preset_of_one_name_never_stand_in_for_each_other(server, stored):
    def heard(**voice):
        events = events_of(server, input="Hi.", model="pocket", seed=1, max_new_tokens=2, **voice)
        return "".join(event.get("pcm", "") for event in events)

    preset = httpx.get(f"{server.url}/v1/models/pocket").json()["voices"][0]
    for name in preset, "twin":
        stored(name)
    assert heard(voice=preset, saved=True) == heard(voice="twin") != heard(voice=preset, saved=False) != ""
    for name, saved in ("twin", False), ("nova", True), ("nova", False):
        request = {"input": "Hi.", "model": "pocket", "voice": name, "saved": saved}
        assert name in refusal(httpx.post(f"{server.url}/page/api/speech", json=request))


def test_the_route_passes_on_warnings_and_no_guessed_word_times(server):
    events = events_of(
        server, input="Привет, как твои дела? [pause] Hi.", model="design", instructions="Calm.", max_new_tokens=1
    )
    assert ["invents a new speaker" in event["message"] for event in events if event["type"] == "warning"] == [True]
    assert "words" not in [event["type"] for event in events]
