"""Choosing, saving and deleting voices on the page."""

import os

import pytest
import soundfile

import qtts
from qtts.voices import store
from support.page import (
    UNREACHED,
    button,
    describe_voice,
    hear,
    open_voices,
    save_voice,
    speak,
    speak_whole,
)
from support.recordings import hum
from support.server import eventually

pytestmark = pytest.mark.slow


def test_voices_keep_their_names_stay_in_sight_and_are_deleted(visit, expect, server, recording):
    page, names = visit(server, UNREACHED), ["Mum's voice", "My Voice"]
    status = open_voices(page)
    for name in names:
        page.set_input_files("#file", recording)
        save_voice(page, name)
        expect(status).to_have_text(f"Saved the voice “{name}”.")
    page.reload()
    expect(page.locator("#voice option:checked")).to_have_text("My Voice")
    page.select_option("#model", "qwen")
    page.reload()
    for name in names:
        expect(page.locator("#saved").get_by_text(name)).to_be_visible()
    assert (page.input_value("#model"), page.input_value("#voice")) == ("qwen", "default")
    page.select_option("#voice", label="Mum's voice")
    assert page.input_value("#model") == "base"
    speak_whole(page)
    expect(page.locator("#results")).to_contain_text("Mum's voice")

    for answer in "Cancel", "Delete":
        assert store.find("My Voice")
        button(page, "Delete My Voice").click()
        button(page, answer).click()
    expect(status).to_contain_text("Deleted the voice “My Voice”. For 30 days")
    expect(status).to_contain_text('qtts voice restore "my voice"')
    expect(page.get_by_role("option", name="My Voice")).to_have_count(0)
    assert not store.find("My Voice")
    store.remove("Mum's voice")
    speak(page)
    expect(page.locator("#status")).to_have_text("The voice “Mum's voice” is not available. Choose another.")


@pytest.mark.parametrize(("name", "tabs"), [("Anna B", 2), ("Weiß", 1)])
def test_a_voice_is_not_replaced_unasked(visit, expect, server, recording, name, tabs):
    pages = [visit(server, UNREACHED) for _ in range(tabs)]
    first, second, statuses = pages[0], pages[-1], [open_voices(page) for page in pages]
    first.set_input_files("#file", recording)
    save_voice(first, name, "The first.")
    expect(statuses[0]).to_have_text(f"Saved the voice “{name}”.")
    assert (first.input_value("#model"), first.inner_text("#voice option:checked")) == ("base", name)
    second.set_input_files("#file", recording)
    for answer, told, kept in ("Cancel", "Nothing was saved", "The first."), ("Replace", "Saved", "The second."):
        save_voice(second, name, "The second.")
        expect(second.get_by_role("dialog")).to_contain_text(f"There is already a voice named “{name}”.")
        button(second, answer).click()
        expect(statuses[-1]).to_contain_text(told)
        assert store.find(name).transcript == kept
    expect(statuses[-1]).to_contain_text("qtts voice restore")


@pytest.mark.parametrize("answer", ["Delete", "Replace"])
def test_one_gesture_never_confirms_its_own_question(visit, expect, server, recording, answer):
    store.add("me", qtts.Voice.from_recording(recording, "The first."))
    try:
        page = visit(server, UNREACHED, fake_clock=True)
        status, dialog = open_voices(page, recording), page.get_by_role("dialog")
        describe_voice(page, "me", "The second.")
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
        button(page, "Delete me" if answer == "Delete" else "Save the voice").focus()
        page.keyboard.down("Enter")
        expect(dialog).to_be_visible()
        for _ in range(4):  # wherever the question opens, a finger may be over its answer
            page.clock.run_for(400)
            button(page, answer).click(force=True)
            assert dialog.is_visible()
        page.clock.resume()
        expect(button(page, answer)).to_have_attribute("aria-disabled", "false")
        page.keyboard.down("Enter")  # it has been held all along, and repeats
        assert dialog.is_visible() and store.find("me").transcript == "The first."
        page.keyboard.up("Enter")
        expect(button(page, answer)).to_be_focused()
        page.keyboard.press("Enter")
        expect(status).to_contain_text('qtts voice restore "me"')
    finally:
        if store.find("me"):
            store.remove("me")


def test_a_refused_file_that_is_trimmed_on_disk_is_asked_for_again(visit, expect, server, tmp_path):
    page, path = visit(server, UNREACHED), tmp_path / "long.wav"
    soundfile.write(path, hum(32, 8000), 8000)
    os.utime(path, (1e9, 1e9))  # so that the trimming changes its time, however soon it comes
    status = open_voices(page, path)
    save_voice(page, "Trimmed")
    expect(status).to_have_text("The recording is over the limit of 30 s. Shorten it.")
    soundfile.write(path, hum(3, 8000), 8000)
    button(page, "Save the voice").click()
    expect(status).to_have_text("The file has changed or moved since you chose it. Choose it again.")
    page.set_input_files("#file", path)
    button(page, "Save the voice").click()
    expect(status).to_have_text("Saved the voice “Trimmed”.")


def test_a_double_click_uploads_once_and_shows_progress(visit, expect, server, recording):
    page, held = visit(server), []
    status = open_voices(page, recording)
    page.route(
        "**/v1/audio/voices", lambda route: held.append(route) if route.request.method == "POST" else route.continue_()
    )
    describe_voice(page, "Once")
    button(page, "Save the voice").dblclick()
    page.keyboard.press("Enter")
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(status).to_have_text("Saving the voice…")
    eventually(lambda: page.evaluate("true") and held)  # routes are handled only during a call
    held[0].continue_()
    expect(status).to_have_text("Saved the voice “Once”.")
    expect(page.get_by_role("progressbar")).to_be_hidden()
    assert len(held) == 1


def test_a_recorded_voice_is_heard_and_saved(visit, expect, server):
    page = visit(server)
    status = open_voices(page)
    save_voice(page, "recorded")
    expect(status).to_contain_text("Choose a recording")
    button(page, "Record").click()
    expect(button(page, "Stop recording")).to_be_visible()
    page.wait_for_timeout(3000)
    button(page, "Stop recording").click()
    expect(button(page, "Record again")).to_be_visible()
    button(page, "Hear it").click()
    expect(status).to_contain_text("The recording lasts")
    assert page.evaluate("pieces[0].samples.some((value) => value > 0.01)")
    assert not store.find("recorded")
    button(page, "Save the voice").click()
    expect(status).to_have_text("Saved the voice “recorded”.")
    assert store.find("recorded").recording
    page.evaluate("pieces.length = 0")
    speak(page)
    hear(page)


def test_a_chosen_voice_is_the_one_that_speaks_or_else_the_page_says_so(visit, expect, server, stored):
    def sent():
        with page.expect_response("**/speech") as response:
            speak(page)
        return [response.value.request.post_data_json[name] for name in ("model", "voice", "saved")]

    def come_back(**choices):
        page.evaluate("(choices) => sessionStorage.setItem('qtts-choices', JSON.stringify(choices))", choices)
        page.reload()
        page.locator("#left:not(:empty)").wait_for()

    stored("Ryan")
    page = visit(server)
    page.select_option("#voice", label="ryan")
    assert sent() == ["qwen", "ryan", False]
    page.select_option("#voice", label="Ryan")
    assert sent() == ["base", "ryan", True]

    store.remove("Ryan")
    for back in (lambda: page.evaluate("dispatchEvent(new Event('focus'))")), page.reload:
        back()
        expect(page.locator("#voice option:checked")).to_have_text("Ryan (not available)")
        speak(page)
        expect(page.locator("#status")).to_have_text("The voice “Ryan” is not available. Choose another.")

    stored("Mum")
    come_back(model="gone", voice="mum")  # as the first release stored them
    assert sent() == ["base", "mum", True]
    expect(page.locator("#status")).to_contain_text("models have changed, so this is base")
    come_back(language="welsh")
    speak(page)
    expect(page.locator("#status")).to_have_text("The language “Welsh” is not available. Choose another.")


def test_a_voice_without_a_recording_brings_the_model_that_encoded_it(visit, expect, server, pocket_model, recording):
    with qtts.load(pocket_model()) as model:
        store.add("Encoded", model.clone(recording))
    try:
        page = visit(server)
        expect(page.locator("optgroup", has_text="Encoded")).to_have_attribute("label", "Saved voices, with pocket")
        button(page, "Use Encoded").click()
        assert page.input_value("#model") == "pocket"
        speak_whole(page)
    finally:
        store.remove("Encoded")
