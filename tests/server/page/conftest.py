"""One headless Chromium for these tests. It ends with the package, since Playwright keeps an event loop running."""

import shutil

import pytest
import soundfile

import qtts
from qtts.voices import store
from support.recordings import hum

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


@pytest.fixture(scope="package")
def playwright():
    return pytest.importorskip("playwright.sync_api", reason="playwright is not installed")


@pytest.fixture(scope="package")
def expect(playwright):
    playwright.expect.set_options(timeout=30_000)
    return playwright.expect


@pytest.fixture(scope="package")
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


@pytest.fixture
def stored(recording):
    """Stores a voice as `qtts voice add` does, which allows a preset's name."""
    before = set(store.names())
    yield lambda name: store.add(name, qtts.Voice.from_recording(recording))
    for name in set(store.names()) - before:
        store.remove(name)
