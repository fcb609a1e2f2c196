"""The page, in headless Chromium."""

import json
import os
import re
import shutil
import signal

import httpx
import numpy as np
import pytest
import soundfile

import qtts
from qtts.voices import store
from support.recordings import hum
from support.server import eventually, running
from support.server_clients import metric

LONG = "This goes on for some time. " * 700
STORY = [
    "The keeper climbed the stairs each evening.",
    "It cost him $5 a night to keep the lamp.",
    "In the spring a letter came for him.",
]
UNREACHED = "Failed to load resource"  # what Chromium logs for a refusal or a lost connection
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
  if (this.isAudible) pieces.push({ when: when ?? 0, samples: this.buffer.getChannelData(0) });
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

    def open_page(server, expected=None, fake_clock=False):
        def note_request(request):
            if not request.url.removeprefix("blob:").startswith((f"{server.url}/", "data:")):
                faults.append(request.url)

        def note_message(message):
            if message.type in ("error", "warning") and not (expected and expected in message.text):
                faults.append(message.text)

        page = context.new_page()
        page.add_init_script(LISTENER)
        if fake_clock:
            page.clock.install()
        page.on("request", note_request)
        page.on("console", note_message)
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(server.url)
        page.locator("#left:not(:empty), #unlock:visible").wait_for()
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


def speak_whole(page, text="Hi."):
    speak(page, text)
    page.locator("#status", has_text="Made").wait_for(timeout=120_000)


def hear(page):
    """Waits until the speaker's clock is inside the first piece."""
    eventually(lambda: page.evaluate("pieces.length > 0 && speaker.currentTime > pieces[0].when"))


def pause(page):
    """Whether or not it has played to its end by now."""
    page.keyboard.press("Escape")


def played(page):
    """The samples that have gone to the speaker, and when each piece of them starts and ends."""
    pieces = page.evaluate("pieces.map(({ when, samples }) => [when, samples.join()])")
    parts = [np.array(samples.split(","), float) for _, samples in pieces]
    starts = np.array([when for when, _ in pieces])
    return np.concatenate(parts), starts, starts + [len(part) / 24000 for part in parts]


def position(page):
    return float(page.input_value("#position"))


def length(page):
    return float(page.get_attribute("#position", "max"))


def seek(page, seconds):
    script = "(slider, value) => Object.assign(slider, { value }).dispatchEvent(new Event('input'))"
    page.locator("#position").evaluate(script, seconds)


def download(page, kind):
    with page.expect_download() as started:
        button(page, f"Download {kind}").click()
    return started.value


def open_voices(page, recording=None):
    page.get_by_text("Add a voice").click()
    if recording:
        page.set_input_files("#file", recording)
    return page.locator("#voice-status")


def describe_voice(page, name, words=""):
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Its words").fill(words)
    page.get_by_label("has agreed").check()


def save_voice(page, name, words=""):
    describe_voice(page, name, words)
    button(page, "Save the voice").click()


def test_only_the_pages_own_files_are_served_and_they_may_load_nothing_else(server):
    assert "default-src 'self'" in httpx.get(server.url).headers["content-security-policy"]
    assert httpx.get(f"{server.url}/page/page.js").headers["content-type"].startswith("text/javascript")
    assert httpx.get(f"{server.url}/page/__init__.py").status_code == 404


def test_the_pages_route_gives_each_sentence_as_written_and_why_it_ended(server):
    request = {"input": "Pay $5.", "model": "pocket", "spell_numbers": True, "max_new_tokens": 3}
    lines = httpx.post(f"{server.url}/page/api/speech", json=request, timeout=60).text.splitlines()
    events = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]
    assert events[0] == {"type": "sentence", "index": 0, "text": "Pay five dollars.", "start": 0}
    assert {"type": "sentence", "index": 0, "text": "Pay $5.", "end": pytest.approx(0.24), "finish": "limit"} in events
    assert events[-1] == {"type": "done"}


@pytest.mark.slow
def test_speech_is_played_in_order_timed_and_downloaded(visit, expect, piper_server):
    page = visit(piper_server)
    expect(page.locator("#cloning")).to_be_hidden()
    expect(button(page, "Download WAV")).to_be_hidden()
    speak_whole(page, "Hello. Goodbye.")
    expect(button(page, "Play")).to_be_visible()
    wav, mp3 = download(page, "WAV"), download(page, "MP3")
    samples, rate = soundfile.read(wav.path())
    assert (rate, wav.suggested_filename, mp3.suggested_filename) == (24000, "speech.wav", "speech.mp3")
    assert wav.path().stat().st_size == 44 + 2 * len(samples)
    assert np.abs(samples).max() > 0.1
    heard, starts, ends = played(page)
    np.testing.assert_array_equal(heard, samples)
    assert (starts[1:] > ends[:-1] - 1e-6).all()
    likeness = np.correlate(soundfile.read(mp3.path())[0][:14000], samples[:12000]).max() / np.sum(samples[:12000] ** 2)
    assert 0.9 < likeness < 1.1
    assert int(page.inner_text("#first-audio").removesuffix(" ms")) > 0
    assert float(page.inner_text("#rtf")) > 0
    expect(page.locator("#flaws")).to_be_empty()
    expect(button(page, "Stop")).to_be_disabled()


@pytest.mark.slow
def test_seventeen_minutes_download_compressed_without_the_server(visit, piper_server):
    page = visit(piper_server)
    speak_whole(page, "Hello. [pause:600] And then. [pause:420] Goodbye.")
    page.context.set_offline(True)
    path = download(page, "MP3").path()
    assert path.stat().st_size < 9e6
    with soundfile.SoundFile(path) as file:
        assert file.frames / file.samplerate == pytest.approx(length(page), abs=0.2)
        file.seek(file.frames - 2 * file.samplerate)
        assert np.abs(file.read()).max() > 0.1
    assert page.inner_text("#length").startswith("17:0")
    assert page.inner_text("#status") == f"Made {page.inner_text('#length')} of speech."


@pytest.mark.slow
def test_the_current_sentence_is_marked_and_a_click_or_a_key_moves_it(visit, expect, piper_server):
    page = visit(piper_server)
    sentences, current = page.locator("#sentences span"), page.locator("#sentences [aria-current]")
    speak_whole(page, "{} {}\n\n{}".format(*STORY))
    expect(sentences).to_have_text(STORY)
    expect(page.locator("#sentences p")).to_have_text([" ".join(STORY[:2]), STORY[2]])
    pause(page)
    page.get_by_label("Position").press("Home")
    expect(current).to_have_text(STORY[0])
    for name, index in ("Next", 1), ("Next", 2), ("Previous", 1), ("Next", 2):
        button(page, f"{name} sentence").click()
        expect(current).to_have_text(STORY[index])
    start = position(page)
    page.get_by_label("Position").press("ArrowLeft")
    assert position(page) == pytest.approx(start - 5, abs=1e-3)
    assert re.fullmatch(r"0:0\d of 0:\d\d", page.get_attribute("#position", "aria-valuetext"))

    page.evaluate("pieces.length = 0")
    sentences.last.click()
    expect(button(page, "Play")).to_be_visible()  # at the end
    whole, heard = soundfile.read(download(page, "WAV").path())[0], played(page)[0]
    assert len(heard) == pytest.approx(len(whole) - start * 24000, abs=2)
    np.testing.assert_array_equal(heard, whole[-len(heard) :])
    page.evaluate("pieces.length = 0")
    button(page, "Replay").click()
    np.testing.assert_array_equal(played(page)[0][:24000], whole[:24000])
    expect(current).not_to_have_text(STORY[0])  # the mark moves on by itself


@pytest.mark.slow
def test_it_pauses_and_seeks_while_the_server_speaks_and_stop_ends_both(visit, expect, server):
    page = visit(server)
    speak(page, LONG)
    hear(page)
    button(page, "Pause").click()
    at, had, count = position(page), length(page), page.evaluate("pieces.length")
    eventually(lambda: length(page) > had + 3)
    assert (position(page), page.evaluate("pieces.length")) == (at, count)
    seek(page, had + 2)
    button(page, "Play").click()
    assert position(page) >= had + 1.999
    eventually(lambda: position(page) > had + 2.1)
    assert metric(server, "qtts_utterances_active") == 1
    button(page, "Stop").click()
    expect(page.locator("#status")).to_have_text("Stopped.")
    expect(button(page, "Play")).to_be_visible()
    expect(page.locator("#flaws")).to_contain_text("This is partial. It was stopped")
    eventually(lambda: metric(server, "qtts_utterances_active") == 0)
    wav = download(page, "WAV")
    assert wav.suggested_filename == "speech-partial.wav"
    assert soundfile.info(wav.path()).duration == pytest.approx(length(page))


@pytest.mark.slow
def test_a_cut_sentence_is_shown_as_cut(visit, expect, server):
    page = visit(server)
    speak_whole(page)
    expect(page.locator("#sentences span")).to_have_text(["Hi. cut: it ran too long"])
    expect(page.locator("#flaws")).to_contain_text("One sentence was cut short")
    expect(page.locator("#results")).to_contain_text("cut short")


@pytest.mark.slow
def test_the_last_five_results_are_kept_and_outlast_a_refusal(visit, expect, piper_server):
    page, texts = visit(piper_server, UNREACHED), ["One.", "Two.", "Three.", "Four.", "Five.", "Six."]
    for text in texts:
        speak_whole(page, text)
    before = download(page, "WAV").path().read_bytes()
    speak(page, "🎉🎉")
    expect(page.locator("#status.failed")).to_contain_text("nothing to speak")
    assert download(page, "WAV").path().read_bytes() == before
    expect(page.locator("#results button > :first-child")).to_have_text(texts[:0:-1])
    page.evaluate("pieces.length = 0")
    page.locator("#results button").last.click()
    hear(page)
    expect(page.locator("#sentences")).to_have_text("Two.")


@pytest.mark.slow
def test_old_results_make_way_for_long_ones(visit, expect, server):
    page = visit(server)
    page.evaluate("""async () => {
      const [{ Result }, { keepAndPlay }] = await Promise.all([import("./page/result.js"), import("./page/recent.js")]);
      for (const input of ["a", "b", "c"]) {
        const result = new Result({ input }, "");
        result.addAudio({ pcm: "AAA=", mp3: "" });
        keepAndPlay(Object.defineProperty(result, "seconds", { value: 50 * 60 }));
      }
    }""")
    expect(page.locator("#results button > :first-child")).to_have_text(["c", "b"])


@pytest.mark.slow
def test_what_arrived_outlasts_the_server_and_a_new_server_brings_new_lists(visit, expect, qwen_model):
    with running("-m", f"first={qwen_model()}") as first:
        page = visit(first, UNREACHED)
        page.select_option("#voice", "vivian")
        speak(page, LONG)
        hear(page)
        button(page, "Pause").click()
        eventually(lambda: length(page) > position(page) + 15)
        button(page, "Play").click()
        first.process.kill()
    expect(page.locator("#flaws")).to_contain_text("This is partial. The server was lost")
    expect(page.locator("#results")).to_contain_text("partial")
    lost_at, arrived = position(page), length(page)
    eventually(lambda: position(page) > lost_at + 0.2)
    speak(page)
    expect(page.locator("#status")).to_contain_text("The server does not answer")
    seek(page, arrived - 0.3)
    eventually(lambda: position(page) == pytest.approx(arrived))
    assert soundfile.info(download(page, "MP3").path()).duration == pytest.approx(arrived, abs=0.3)

    with running("-m", f"second={qwen_model('0.6B-Base')}", "--port", first.port, "--max-text", 50):
        speak_whole(page)
        expect(page.locator("#status")).to_contain_text("models have changed, so this is second")
        expect(page.locator("#model option")).to_have_text(["second"])
        expect(page.locator("#voice > option")).to_have_text(["Default"])
        expect(page.locator("#left")).to_have_text("47 characters left")
        expect(page.locator("#results li")).to_have_count(2)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="this system cannot freeze a process")
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_frozen_server_gets_a_notice_until_it_thaws(visit, expect, server, when):
    def is_noticed():
        page.clock.run_for(20_000)  # again, if audio that was on its way has come since
        return "stopped answering" in page.inner_text("#silence")

    page = visit(server, fake_clock=True)
    if when == "during":
        speak(page, LONG)
        hear(page)
    server.process.send_signal(signal.SIGSTOP)
    try:
        if when == "before":
            speak(page, LONG)
        eventually(is_noticed)
        had = length(page)
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(page.locator("#silence")).to_be_empty()
    eventually(lambda: length(page) > had)


@pytest.mark.slow
def test_a_slow_server_gets_no_notice(visit, server):
    page, held = visit(server, fake_clock=True), []
    page.route("**/api/speech", lambda route: held.append(route))
    page.evaluate("""() => {
      const real = fetch;
      window.answers = 0;
      window.fetch = (...given) => real(...given).finally(() => answers++);
    }""")
    speak(page)
    for _ in range(5):
        answers = page.evaluate("answers")
        page.clock.run_for(6000)
        assert page.inner_text("#silence") == ""
        eventually(lambda answers=answers: page.evaluate("answers") > answers)
    held[0].continue_()
    hear(page)


@pytest.mark.slow
def test_the_model_decides_the_voices_and_fields_and_they_are_sent(visit, expect, server):
    page = visit(server)
    page.select_option("#voice", "vivian")
    expect(page.get_by_label("Instructions")).to_be_hidden()
    with page.expect_request("**/speech") as first:
        speak(page)
    page.select_option("#model", "design")
    expect(page.locator("#voice > option")).to_have_text(["Default"])
    page.get_by_label("Instructions").fill("Calm.")
    with page.expect_request("**/speech") as second:
        speak(page)
    assert first.value.post_data_json.items() >= {"model": "qwen", "voice": "vivian", "input": "Hi."}.items()
    assert second.value.post_data_json.items() >= {"model": "design", "instructions": "Calm."}.items()
    assert second.value.response().ok


@pytest.mark.slow
def test_the_text_and_choices_outlast_a_reload_and_the_characters_are_counted(visit, expect, server):
    page = visit(server)
    listed, typed = {"model": "design", "language": "german"}, {"speed": "1.5", "seed": "0", "instructions": "Calm."}
    for name, value in listed.items():
        page.select_option(f"#{name}", value)
    for name, value in {**typed, "text": "Grüß 🎉"}.items():
        page.fill(f"#{name}", value)
    page.reload()
    expect(page.locator("#left")).to_have_text("19,994 characters left")
    with page.expect_request("**/speech") as sent:
        button(page, "Speak").click()
    rest = {"speed": 1.5, "seed": 0, "instructions": "Calm.", "input": "Grüß 🎉", "voice": "default"}
    assert sent.value.post_data_json == listed | rest
    expect(page.locator("#status")).to_contain_text("Made")
    expect(page.locator("#used-seed")).to_have_text("0")
    speak(page, "a" * 20_001)
    expect(page.locator("#left")).to_have_text("1 character too many")
    expect(page.locator("#status")).to_have_text("The text is 1 character too long. Speak it in parts.")


@pytest.mark.slow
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
    expect(page.locator("#status")).to_have_text("The voice “Mum's voice” is no longer there. Choose another.")


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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
    assert tab(8) == ["position", "replay", "previous", "play", "next", "sentences", "mp3", "wav"]
    assert "add" in (tab(1)[0] for _ in range(2 + 2 * len(store.names())))  # after the result and the saved voices
    page.keyboard.press("Enter")
    assert tab(6) == ["name", "file", "record", "transcript", "consent", "save"]


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_key_is_asked_for_and_markup_stays_text(visit, expect, qwen_model, recording):
    name = "<img src onerror>"
    with running("-m", f"{name}={qwen_model('0.6B-Base')}", "--api-key", "sésame") as server:
        page = visit(server, UNREACHED)
        status, key = page.locator("#status"), page.get_by_label("API key")
        expect(key).to_be_focused()
        for typed, answer in ("wrong", "That key is wrong."), ("sésame", ""):
            key.fill(typed)
            page.keyboard.press("Enter")
            expect(status).to_have_text(answer)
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
