"""The page with a keyboard, a small screen or a key."""

import pytest

from qtts.voices import store
from support.page import (
    LONG,
    SMALL_SCREENS,
    UNREACHED,
    button,
    hear,
    open_voices,
    pause,
    save_voice,
    speak,
    speak_whole,
)
from support.server import eventually, running

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>"


def test_the_keyboard_reaches_everything(visit, expect, server):
    def tab(times):
        return [page.keyboard.press("Tab") or page.evaluate("document.activeElement.id") for _ in range(times)]

    page = visit(server)
    expect(page.locator("#text")).to_be_focused()
    page.keyboard.insert_text(LONG)
    page.keyboard.press("Control+Enter")
    hear(page)
    assert tab(7) == ["model", "voice", "language", "speed", "seed", "speak", "stop"]
    page.keyboard.press("Escape")
    expect(page.locator("#status")).to_have_text("Stopped.")
    expect(button(page, "Speak")).to_be_focused()
    assert tab(9) == ["position", "replay", "previous", "play", "next", "sentences", "mp3", "wav", "reuse"]
    assert "add" in (tab(1)[0] for _ in range(2 + 2 * len(store.names())))  # after the result and the saved voices
    page.keyboard.press("Enter")
    assert tab(6) == ["name", "file", "record", "transcript", "consent", "save"]


def test_it_fits_a_phone_and_nothing_overlaps(visit, expect, server):
    page = visit(server)
    page.set_viewport_size({"width": 360, "height": 640})
    speak_whole(page)
    status = open_voices(page)
    page.set_viewport_size({"width": 360, "height": 400})  # with the keyboard up
    save_voice(page, "nothing")
    expect(status).to_contain_text("Choose a recording")
    expect(status).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    boxes = "all => all.map((each) => each.getBoundingClientRect().toJSON())"
    for scrolled in 0, 300, 2000:
        page.evaluate(f"scrollTo(0, {scrolled})")
        controls = page.locator(":is(button, select, input, textarea, summary):visible").evaluate_all(boxes)
        notices = page.locator(".notice:not(:empty)").evaluate_all(boxes)
        assert len(notices) == 3
        for box in controls:
            assert box["left"] >= 0 and box["right"] <= 360 and box["height"] >= 40
            assert all(box["bottom"] <= notice["top"] or notice["bottom"] <= box["top"] for notice in notices)


def test_the_key_is_asked_for_and_markup_stays_text(visit, expect, qwen_model, recording):
    name = "<img src onerror>"
    with running("-m", f"{name}={qwen_model('0.6B-Base')}", "--api-key", "sésame") as server:
        page = visit(server, UNREACHED)
        status, key = page.locator("#key-status"), page.get_by_label("API key")
        expect(key).to_be_focused()
        for size in SMALL_SCREENS:
            page.set_viewport_size(size)
            for ask in page.reload, button(page, "Speak").click:
                ask()
                expect(status).to_have_text("Enter the key to begin.")
                expect(page.locator("#status")).to_be_empty()
                for shown in key, status:
                    expect(shown).to_be_in_viewport(ratio=1)
        key.fill("wrong")
        page.keyboard.press("Enter")
        expect(status).to_have_text("That key is wrong.")
        key.fill("sésame")
        page.keyboard.press("Enter")
        expect(key).to_be_hidden()
        expect(page.locator("#text")).to_be_focused()
        expect(page.locator("#model option")).to_have_text([name])

        page.reload()
        key.fill("wrong")
        key.press("Enter")
        expect(status).to_have_text("That key is wrong.")
        key.fill("sésame")
        speak(page, f"{MARKUP} Hi.")  # with no press of "Use the key"
        hear(page)
        expect(page.locator("#results")).to_contain_text(MARKUP)
        pause(page)
        voice_status = open_voices(page, recording)
        save_voice(page, MARKUP)
        expect(voice_status).to_contain_text(f"'{MARKUP}' cannot name a voice")
        assert page.locator("img").count() == 0
        stored = page.evaluate("JSON.stringify([location.href, localStorage, sessionStorage, document.cookie])")
        assert "sésame" not in stored


@pytest.mark.parametrize("size", SMALL_SCREENS)
def test_a_warning_and_other_notices_come_into_sight(visit, expect, piper_server, size):
    page = visit(piper_server)
    page.set_viewport_size(size)
    page.route("**/api/speech", lambda route: None, times=1)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Making the speech")).to_be_in_viewport(ratio=1)
    speak_whole(page, "你好，世界。")
    expect(page.locator("#flaws")).to_contain_text("words in the Han script")
    expect(page.locator("#flaws")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#results")).to_contain_text("warning")
    eventually(lambda: page.inner_text("#flaws") in piper_server.log())


def test_folding_the_form_or_escape_releases_the_microphone(visit, expect, server):
    page = visit(server)
    page.evaluate("""() => {
      const real = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
      navigator.mediaDevices.getUserMedia = async (wish) => (window.microphone = await real(wish));
    }""")
    status = open_voices(page)
    for leave in lambda: pause(page), page.get_by_text("Add a voice").click:
        page.click("#record")
        expect(status).to_have_text("Recording…")
        assert page.evaluate("microphone.active")
        leave()
        expect(status).to_contain_text("Recorded.")
        assert not page.evaluate("microphone.active")
