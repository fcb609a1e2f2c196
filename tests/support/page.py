"""Using the page as a person does, with Playwright."""

import numpy as np

from support.server import eventually

LONG = "This goes on for some time. " * 700
UNREACHED = "Failed to load resource"  # what Chromium logs for a refusal or a lost connection
SMALL_SCREENS = [{"width": 360, "height": 640}, {"width": 1366, "height": 625}]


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
