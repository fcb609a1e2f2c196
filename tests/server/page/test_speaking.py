"""What the page asks for, and the results that it keeps."""

import pytest

from support.page import (
    UNREACHED,
    button,
    download,
    hear,
    speak,
    speak_whole,
)

pytestmark = pytest.mark.slow


def test_a_cut_sentence_is_shown_as_cut(visit, expect, server):
    page = visit(server)
    speak_whole(page)
    expect(page.locator("#sentences span")).to_have_text(["Hi. cut: it ran too long"])
    expect(page.locator("#flaws")).to_contain_text("One sentence was cut short")
    expect(page.locator("#results")).to_contain_text("cut short")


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
    expect(page.locator("#results button").first).to_contain_text("Calm.")
    assert "_calm" in download(page, "WAV").suggested_filename  # takes may differ in nothing else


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
    rest = {"speed": 1.5, "seed": 0, "instructions": "Calm.", "input": "Grüß 🎉"}
    assert sent.value.post_data_json == listed | rest
    expect(page.locator("#status")).to_contain_text("Made")
    expect(page.locator("#used-seed")).to_have_text("0")
    speak(page, "a" * 20_001)
    expect(page.locator("#left")).to_have_text("1 character too many")
    expect(page.locator("#status")).to_have_text("The text is 1 character too long. Speak it in parts.")


def test_takes_are_told_apart_and_repeated(visit, expect, piper_server):
    page, takes = visit(piper_server), []
    for seed, speed in ("1", "1"), ("2", "1"), ("2", "1.5"):
        page.fill("#seed", seed)
        page.fill("#speed", speed)
        speak_whole(page, "Grüß: <a/b>, 1.5?")
        takes.append(download(page, "WAV"))
    names = ["seed-1", "seed-2", "speed-1.5_seed-2"]
    assert [take.suggested_filename for take in takes] == [f"grüß-a-b-1.5_piper_{name}.wav" for name in names]
    rows = page.locator("#results button")
    expect(rows).to_contain_text(["speed 1.5 · seed 2", "piper · seed 2", "piper · seed 1"])
    rows.last.click()
    page.fill("#text", "A draft.")
    for answer in "Cancel", "Replace":
        assert page.input_value("#text") == "A draft."
        button(page, "Reuse settings").click()
        button(page, answer).click()
    expect(page.locator("#seed")).to_have_value("1")
    button(page, "Speak").click()
    page.locator("#status", has_text="Made").wait_for()
    again = download(page, "WAV")
    assert (again.suggested_filename, again.path().read_bytes()) == (
        takes[0].suggested_filename,
        takes[0].path().read_bytes(),
    )
