"""The page's player, and the text under it."""

import itertools
import json
import re

import httpx
import numpy as np
import pytest
import soundfile

from support.page import (
    LONG,
    button,
    download,
    hear,
    length,
    pause,
    played,
    position,
    seek,
    speak,
    speak_whole,
)
from support.server import eventually
from support.server_clients import metric

pytestmark = pytest.mark.slow
STORY = [
    "The keeper climbed the stairs each evening.",
    "It cost him $5 a night to keep the lamp.",
    "In the spring a letter came for him.",
]


def test_speech_is_played_in_order_timed_and_downloaded(visit, expect, piper_server):
    page = visit(piper_server)
    expect(page.locator("#cloning")).to_be_hidden()
    expect(button(page, "Download WAV")).to_be_hidden()
    speak_whole(page, "Hello. Goodbye.")
    expect(button(page, "Play")).to_be_visible()
    wav, mp3 = download(page, "WAV"), download(page, "MP3")
    samples, rate = soundfile.read(wav.path())
    name = f"hello_piper_seed-{page.inner_text('#used-seed')}"
    assert (rate, wav.suggested_filename, mp3.suggested_filename) == (24000, f"{name}.wav", f"{name}.mp3")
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
    assert wav.suggested_filename.endswith("_partial.wav")
    assert soundfile.info(wav.path()).duration == pytest.approx(length(page))


def test_the_word_is_marked_at_the_models_time_and_rows_keep_their_lines(visit, expect, piper_server):
    page, text = (
        visit(piper_server),
        "| Year | Cost |\n|---|---|\n| 2023 | $150 |\n| 2024 | $310 |\n\n- eggs\n- more eggs",
    )
    page.fill("#speed", "1.5")
    speak_whole(page, text)
    pause(page)
    assert page.inner_text("#sentences") == "Year, Cost\n2023, $150\n2024, $310\n\neggs\nmore eggs"
    request = {"input": text, "speed": 1.5, "word_timestamps": True}
    words = json.loads(
        httpx.post(f"{piper_server.url}/v1/audio/speech", json=request, timeout=60).headers["X-Word-Timestamps"]
    )
    marked = []
    for word in words:
        seek(page, (word["start_ms"] + word["end_ms"]) / 2000)
        marked.append(page.inner_text(".heard"))
    assert marked == list(itertools.accumulate((word["written"] for word in words), lambda last, new: new or last))
    seek(page, length(page))
    expect(page.locator(".heard")).to_have_count(0)


def test_stop_silences_a_whole_result_and_each_result_keeps_its_place(visit, expect, piper_server):
    page = visit(piper_server)
    speak_whole(page, "One. [pause:300] Two.")
    seek(page, 100)
    button(page, "Stop").click()
    expect(button(page, "Play")).to_be_visible()
    expect(button(page, "Stop")).to_be_disabled()
    expect(page.locator("#flaws")).to_be_empty()
    left_at = position(page)
    speak_whole(page)
    assert position(page) < 100
    page.locator("#results button").last.click()
    pause(page)
    assert 100 <= left_at <= position(page) < 200
