"""The page, when its server is slow, frozen or gone."""

import signal

import pytest
import soundfile

from support.page import (
    LONG,
    SMALL_SCREENS,
    UNREACHED,
    button,
    download,
    hear,
    length,
    position,
    seek,
    speak,
    speak_whole,
)
from support.server import eventually, running

pytestmark = pytest.mark.slow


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
        expect(page.locator("#status")).to_be_empty()  # with nothing pressed
        speak(page)
        expect(page.locator("#status")).to_have_text("The voice “vivian” is not available. Choose another.")
        page.select_option("#voice", "default")
        speak_whole(page)
        expect(page.locator("#model option")).to_have_text(["second"])
        expect(page.locator("#voice > option")).to_have_text(["Default"])
        expect(page.locator("#left")).to_have_text("47 characters left")
        expect(page.locator("#results li")).to_have_count(2)


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="this system cannot freeze a process")
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_frozen_server_gets_a_notice_until_it_thaws(visit, expect, server, when):
    def is_noticed():
        page.clock.run_for(20_000)  # again, if audio that was on its way has come since
        return "stopped answering" in page.inner_text("#silence")

    page = visit(server, fake_clock=True)
    page.set_viewport_size(SMALL_SCREENS[1])
    if when == "during":
        speak(page, LONG)
        hear(page)
    server.process.send_signal(signal.SIGSTOP)
    try:
        if when == "before":
            speak(page, LONG)
        eventually(is_noticed)
        expect(page.locator("#silence")).to_be_in_viewport(ratio=1)
        had = length(page)
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(page.locator("#silence")).to_be_empty()
    eventually(lambda: length(page) > had)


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
