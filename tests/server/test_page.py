"""The page, in headless Chromium."""

import shutil

import httpx
import numpy as np
import pytest
import soundfile

from qtts.voices import store
from support.recordings import hum
from support.server import eventually, running

MARKUP = "<img src=x onerror=alert(1)>"
FLAGS = ["--disable-gpu", "--disable-quic", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
# Notes each piece of audio that is started on the way to the speaker.
LISTENER = """
window.pieces = [];
const { start, connect } = AudioBufferSourceNode.prototype;
AudioBufferSourceNode.prototype.connect = function (target) {
  this.isAudible = target instanceof AudioDestinationNode;
  return connect.call(this, target);
};
AudioBufferSourceNode.prototype.start = function (when) {
  window.speaker = this.context;
  if (this.isAudible) pieces.push({ when, samples: Array.from(this.buffer.getChannelData(0)) });
  return start.call(this, when);
};
"""


@pytest.fixture(scope="module")
def playwright():
    return pytest.importorskip("playwright.sync_api", reason="playwright is not installed")


@pytest.fixture(scope="module")
def expect(playwright):
    playwright.expect.set_options(timeout=30_000)
    return playwright.expect


@pytest.fixture(scope="module")
def browser(playwright, tmp_path_factory):
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        pytest.skip("Chromium is not on PATH")
    microphone = tmp_path_factory.mktemp("microphone") / "hum.wav"
    soundfile.write(microphone, hum(10, 48000), 48000)
    with playwright.sync_playwright() as driver:
        flags = [*FLAGS, f"--use-file-for-fake-audio-capture={microphone}"]
        yield driver.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def visit(browser):
    """Opens the page, and fails the test for any console error or any request to another origin."""
    context, faults, before = browser.new_context(), [], set(store.names())

    def open_page(server, expected=None):
        def note_request(request):
            if not request.url.removeprefix("blob:").startswith((f"{server.url}/", "data:")):
                faults.append(request.url)

        def note_message(message):
            if message.type in ("error", "warning") and not (expected and expected in message.text):
                faults.append(message.text)

        page = context.new_page()
        page.add_init_script(LISTENER)
        page.on("request", note_request)
        page.on("console", note_message)
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(server.url, wait_until="networkidle")
        return page

    yield open_page
    context.close()
    for name in set(store.names()) - before:
        store.remove(name)
    assert faults == []


@pytest.fixture
def recording(tmp_path):
    soundfile.write(tmp_path / "hum.wav", hum(), 24000)
    return tmp_path / "hum.wav"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def speak(page, text="Hi."):
    page.fill("#text", text)
    button(page, "Speak").click()


def hear(page):
    """Waits until the speaker's clock is inside the first piece."""
    eventually(lambda: page.evaluate("pieces.length > 0 && speaker.currentTime > pieces[0].when"))


def save_voice(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("has agreed").check()
    button(page, "Save the voice").click()


def test_only_the_pages_own_files_are_served_and_they_may_load_nothing_else(server):
    assert "default-src 'self'" in httpx.get(server.url).headers["content-security-policy"]
    assert httpx.get(f"{server.url}/page/page.js").headers["content-type"].startswith("text/javascript")
    assert httpx.get(f"{server.url}/page/__init__.py").status_code == 404


@pytest.mark.slow
def test_speech_is_played_in_order_timed_and_downloaded(visit, expect, piper_server):
    page = visit(piper_server)
    expect(page.locator("#cloning")).to_be_hidden()
    expect(button(page, "Download")).to_be_disabled()
    speak(page, "Hello. Goodbye.")
    expect(page.get_by_role("status")).to_contain_text("Spoke")
    pieces = page.evaluate("pieces")
    with page.expect_download() as download:
        button(page, "Download").click()
    samples, rate = soundfile.read(download.value.path())
    assert (rate, download.value.suggested_filename) == (24000, "speech.wav")
    assert download.value.path().stat().st_size == 44 + 2 * len(samples)
    assert np.abs(samples).max() > 0.1
    np.testing.assert_array_equal(np.concatenate([piece["samples"] for piece in pieces]), samples)
    starts, lengths = np.array([(piece["when"], len(piece["samples"]) / rate) for piece in pieces]).T
    assert (np.diff(starts) > lengths[:-1] - 1e-6).all()
    assert int(page.inner_text("#first-audio").removesuffix(" ms")) > 0
    assert float(page.inner_text("#rtf")) > 0
    expect(button(page, "Stop")).to_be_disabled()


@pytest.mark.slow
def test_it_plays_while_the_server_speaks_and_stop_ends_both(visit, expect, server):
    def is_active():
        return "qtts_utterances_active 0" not in httpx.get(f"{server.url}/metrics").text

    page = visit(server)
    speak(page, "This goes on for some time. " * 500)
    hear(page)
    assert is_active()
    button(page, "Stop").click()
    expect(page.get_by_role("status")).to_have_text("Stopped.")
    eventually(lambda: page.evaluate("speaker.state") == "closed" and not is_active())
    with page.expect_download() as download:
        button(page, "Download").click()
    assert soundfile.info(download.value.path()).frames > 0


@pytest.mark.slow
def test_the_model_decides_the_voices_and_fields_and_they_are_sent(visit, expect, server):
    page = visit(server)
    page.select_option("#voice", "vivian")
    expect(page.get_by_label("Instructions")).to_be_hidden()
    with page.expect_request("**/speech") as first:
        speak(page)
    page.select_option("#model", "design")
    expect(page.locator("#voice option")).to_have_text(["default"])
    page.get_by_label("Instructions").fill("Calm.")
    with page.expect_request("**/speech") as second:
        speak(page)
    assert first.value.post_data_json.items() >= {"model": "qwen", "voice": "vivian", "input": "Hi."}.items()
    assert second.value.post_data_json.items() >= {"model": "design", "instructions": "Calm."}.items()
    assert second.value.response().ok


@pytest.mark.slow
def test_an_uploaded_voice_is_chosen_and_is_not_replaced_unasked(visit, expect, server, recording):
    page = visit(server)
    page.get_by_text("Add a voice").click()
    page.set_input_files("#file", recording)
    page.get_by_label("Its words").fill("A hum.")
    save_voice(page, "Page Guest")
    expect(page.get_by_role("status")).to_have_text("Saved the voice page guest.")
    assert (page.input_value("#model"), page.input_value("#voice")) == ("base", "page guest")
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    page.set_input_files("#file", recording)
    save_voice(page, "Page Guest")
    speak(page)
    hear(page)
    assert asked == ["Replace the voice Page Guest?"]
    assert store.find("page guest").transcript == "A hum."


@pytest.mark.slow
def test_a_recorded_voice_is_saved(visit, expect, server):
    page = visit(server)
    page.get_by_text("Add a voice").click()
    save_voice(page, "recorded")
    expect(page.get_by_role("status")).to_contain_text("Choose a recording")
    button(page, "Record").click()
    expect(button(page, "Stop recording")).to_be_visible()
    page.wait_for_timeout(3000)
    button(page, "Stop recording").click()
    expect(button(page, "Record again")).to_be_visible()
    button(page, "Save the voice").click()
    expect(page.get_by_role("status")).to_have_text("Saved the voice recorded.")
    assert store.find("recorded").recording
    speak(page)
    hear(page)


@pytest.mark.slow
def test_the_keyboard_reaches_everything(visit, expect, server):
    def tab(times):
        return [page.keyboard.press("Tab") or page.evaluate("document.activeElement.id") for _ in range(times)]

    page = visit(server)
    expect(page.locator("#text")).to_be_focused()
    page.keyboard.type("Hi. ")
    page.keyboard.press("Control+Enter")
    hear(page)
    assert tab(4) == ["model", "voice", "speak", "stop"]
    page.keyboard.press("Escape")
    expect(page.get_by_role("status")).to_have_text("Stopped.")
    expect(button(page, "Speak")).to_be_focused()
    assert tab(2) == ["download", "add"]
    page.keyboard.press("Enter")
    assert tab(6) == ["name", "file", "record", "transcript", "consent", "save"]


@pytest.mark.slow
def test_it_fits_a_phone(visit, expect, server):
    page = visit(server)
    page.set_viewport_size({"width": 360, "height": 640})
    page.get_by_text("Add a voice").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for control in page.locator("button:visible, select:visible, input:visible, textarea, summary").all():
        box = control.bounding_box()
        assert 0 <= box["x"] <= 360 - box["width"]
        assert box["height"] >= 40
    page.set_viewport_size({"width": 360, "height": 400})  # with the keyboard up
    save_voice(page, "nothing")
    expect(page.get_by_role("status")).to_contain_text("Choose a recording")
    expect(page.get_by_role("status")).to_be_in_viewport(ratio=1)


@pytest.mark.slow
def test_the_key_is_asked_for_and_markup_stays_text(visit, expect, qwen_model, recording):
    name = "<img src onerror>"
    with running("-m", f"{name}={qwen_model('0.6B-Base')}", "--api-key", "sésame") as server:
        page = visit(server, expected="Failed to load resource")
        status = page.get_by_role("status")
        expect(page.get_by_label("API key")).to_be_focused()
        for key, answer in ("wrong", "That key is wrong."), ("sésame", ""):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(status).to_have_text(answer)
        expect(page.get_by_label("API key")).to_be_hidden()
        expect(page.locator("#text")).to_be_focused()
        expect(page.locator("#model option")).to_have_text([name])
        speak(page, f"{MARKUP} Hi.")
        hear(page)
        button(page, "Stop").click()
        page.get_by_text("Add a voice").click()
        page.set_input_files("#file", recording)
        save_voice(page, MARKUP)
        expect(status).to_contain_text(f"'{MARKUP}' cannot name a voice")
        assert page.locator("img").count() == 0
        assert "sésame" not in page.evaluate("JSON.stringify([location.href, localStorage, document.cookie])")
    speak(page)
    expect(status).to_contain_text("The server does not answer")
