"""Work that is kept by content, on a scripted family whose segments are tones."""

import itertools
import logging
import re
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

import qtts
from qtts.audio.loudness import Volume
from qtts.books.document import Block, Chapter, Document, Metadata
from qtts.books.work.spool import Spool
from qtts.books.write.tracks import TrackWriter
from qtts.options import LoadOptions
from qtts.text.plan import TextRules
from qtts.text.planner import PARAGRAPH_SECONDS, Planner
from support.scripted import Scripted, ScriptedDecoder

RATE, FRAME = 8000, 80
BOOK = """# One

Anna say9 came to Kellynch by the road.

The rain say9 fell all through the night.

# Two

Ben say9 left Kellynch in the morning.

The rain say9 fell all through the night.

# Three

Cora say9 stayed behind with the dog.
"""


@pytest.fixture
def speak(tmp_path, monkeypatch, caplog):
    """Gives the texts that the model was given."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "qtts")
    Path("book.md").write_text(BOOK)
    family = Scripted(sample_rate=RATE, presets=["own", "other"])

    def run(output="book.wav", **options):
        family.begun.clear()
        run.doubtful = qtts.speak_book(model, "book.md", output, **options)
        return sorted(family.begun)

    with qtts.Model(family, LoadOptions.parse({"threads": 2}), TextRules()) as model:
        yield run


def sounds(path="book.wav"):
    """The start and the samples of each stretch between pauses."""
    samples = soundfile.read(path, dtype="int16")[0]
    edges = np.flatnonzero(np.diff(np.concatenate([[0], samples != 0, [0]])))
    return [(start / RATE, samples[start:end].tolist()) for start, end in edges.reshape(-1, 2)]


def files():
    return sorted(path.name for path in Path().iterdir())


def changed(before, after):
    return [at for at, (one, other) in enumerate(zip(before, after, strict=True)) if one[1] != other[1]]


def stop_at(count, monkeypatch, speak, *arguments, **options):
    add_segment = Spool.add_segment

    def add(spool, *rest):
        if spool.done == count:
            raise KeyboardInterrupt
        return add_segment(spool, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Spool, "add_segment", add)
        speak(*arguments, **options)


def test_a_replacement_speaks_only_its_segments_and_leaves_the_rest_as_they_were(speak):
    assert len(speak(keep_work=True)) == 8
    before = sounds()
    assert speak(replace={"Kellynch": "Kel inch"}) == [
        "Anna say9 came to Kel inch by the road.",
        "Ben say9 left Kel inch in the morning.",
    ]
    assert changed(before, sounds()) == [1, 4]
    assert speak() == [] and sounds() == before


def test_a_new_sentence_moves_no_other_segment_to_another_seed(speak):
    speak(keep_work=True)
    before = sounds()
    Path("book.md").write_text(BOOK.replace("# One\n", "# One\n\nIt was a long time ago, in the north.\n"))
    assert speak() == ["It was a long time ago, in the north."]
    assert changed(before, sounds()[:1] + sounds()[2:]) == []


def test_a_book_that_is_under_way_takes_a_change(speak, monkeypatch):
    stop_at(4, monkeypatch, speak)
    assert len(speak(replace={"Anna": "Ann"})) == 5
    assert files() == ["book.md", "book.wav"]


def test_chapters_made_one_by_one_are_those_of_the_whole_book(speak):
    speak("whole.wav", seed=1)
    assert len(speak(chapters="2", seed=1, keep_work=True)) == 3
    assert sounds()[0][0] == 0
    Path("book.wav").unlink()  # one part does not replace another
    assert len(speak(chapters=[1, 3])) == 5
    assert speak() == [] and sounds() == sounds("whole.wav")


def test_one_chapter_does_not_cost_an_interrupted_book_its_work(speak, monkeypatch):
    stop_at(6, monkeypatch, speak)
    assert speak(chapters="1") == []
    assert len(speak()) == 2 and not Path("book.wav.resume").exists()


def test_a_chapter_gets_a_longer_pause(speak):
    speak()
    found = sounds()
    gaps = [
        round(start - before - len(samples) / RATE, 3) for (before, samples), (start, _) in itertools.pairwise(found)
    ]
    assert gaps == [0.5, 0.5, 2, 0.5, 0.5, 2, 0.5]


def test_another_format_or_a_folder_uses_the_same_work(speak):
    speak(keep_work=True)
    assert speak("book.flac") == [] and sounds("book.flac") == sounds()
    assert speak("book/", chapter_format="wav") == []
    parts = [samples for path in sorted(Path("book").glob("*.wav")) for _, samples in sounds(path)]
    assert parts == [samples for _, samples in sounds()]
    assert speak(keep_work=False) == [] and not list(Path().glob("*.resume"))


def test_the_work_of_another_job_with_the_same_name_is_left_alone(speak):
    speak(keep_work=True, seed=1)
    kept = Path("book.wav.resume").read_bytes()
    assert len(speak("book.flac", seed=2)) == 8
    assert Path("book.wav.resume").read_bytes() == kept


def test_only_the_segments_whose_voice_changed_are_spoken_again(speak):
    Path("book.md").write_text(BOOK.replace("Cora", "[voice:other] Cora"))
    speak(keep_work=True)
    assert speak(voice="OWN") == []
    assert len(speak(voice="other")) == 7
    Path("book.md").write_text(BOOK)
    assert speak() == ["Cora say9 stayed behind with the dog."]


def test_unknown_voices_are_named_before_any_work(speak):
    Path("book.md").write_text(BOOK + "\n[voice:nobody] Hello. [voice:noone] Hello.")
    with pytest.raises(qtts.VoiceError, match=r"nobody.*noone"):
        speak()
    assert files() == ["book.md"]
    assert len(speak(chapters="1")) == 3


def test_a_retake_changes_one_segment_each_time_even_of_two_that_say_the_same(speak):
    speak(keep_work=True)
    takes = [sounds()]
    for _ in range(2):
        assert speak(retake=f"0:00:{takes[0][5][0] + 0.01}") == ["The rain say9 fell all through the night."]
        assert all(changed(earlier, sounds()) == [5] for earlier in takes)
        takes.append(sounds())
    assert speak() == [] and sounds() == takes[-1]


def test_a_retake_goes_by_the_times_of_the_output_that_was_heard(speak):
    speak(keep_work=True)
    last = sounds()[-1][0]
    Path("book.md").write_text(BOOK.replace("# One\n", "# One\n\n[pause:30]\n"))
    assert speak(retake=[last, "2@0"]) == ["Cora say9 stayed behind with the dog.", "Two"]


def test_an_interrupted_retake_is_not_made_twice(speak, monkeypatch):
    speak(keep_work=True)
    stop_at(9, monkeypatch, speak, retake=["1@0", "3@0"])
    assert speak(retake=["1@0", "3@0"]) == ["Three"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"retake": "1:00:00"}, "the output ends at 0:00:0"),
        ({"retake": "4@0"}, "not in the output"),
        ({"retake": "soon"}, "such as 1:23:45"),
        ({"retake": 1, "restart": True}, "Leave out restart"),
        ({"chapters": "2-9"}, "no chapter 9: this book has 1 to 3"),
        ({"chapters": "3-1"}, "backwards"),
        ({"chapters": "one"}, "such as 3-5,9"),
        ({"chapters": []}, "whole numbers"),
        ({"title": "A Book"}, "cannot hold a title"),
        ({"cover": "none.png"}, "Cannot read the cover"),
        ({"sped": 2}, "Did you mean speed"),
    ],
)
def test_a_slip_is_named_and_costs_no_work(speak, options, message):
    speak(keep_work=True)
    kept = Path("book.wav.resume").read_bytes()
    with pytest.raises(qtts.OptionError, match=message):
        speak(**options)
    assert Path("book.wav.resume").read_bytes() == kept


def test_speech_starts_before_the_rest_of_the_book_is_planned(speak, monkeypatch):
    Path("book.md").write_text("".join(f"# Part {at}\n\nAnna say9 came by the road.\n\n" for at in range(200)))
    plan, chapters = Planner.plan, []
    monkeypatch.setattr(Planner, "plan", lambda planner, pieces: chapters.append(1) or plan(planner, pieces))
    stop_at(0, monkeypatch, speak)
    assert 0 < len(chapters) < 100
    chapters.clear()
    assert speak(chapters=[1]) == ["Anna say9 came by the road.", "Part 0"] and len(chapters) < 3


def test_an_unknown_voice_at_the_end_is_refused_before_any_work(speak):
    Path("book.md").write_text(BOOK + "\n[voice:nobody] The end.\n")
    with pytest.raises(qtts.VoiceError, match="nobody"):
        speak()
    assert files() == ["book.md"]


@pytest.mark.parametrize(("languages", "remedy"), [(["english"], "en"), (["english", "french"], "auto")])
def test_a_declared_language_costs_no_kept_work(speak, languages, remedy):
    family = Scripted(sample_rate=RATE, languages=languages)
    with qtts.Model(family, LoadOptions.parse({"threads": 2}), TextRules()) as model:
        qtts.speak_book(model, "book.md", "book.wav", keep_work=True)
        family.begun.clear()
        Path("book.md").write_text(f"---\nlang: en-GB\n---\n{BOOK}")
        qtts.speak_book(model, "book.md", "book.wav")
        Path("book.md").write_text(f"---\nlang: de\n---\n{BOOK}")
        with pytest.raises(qtts.OptionError, match=r"german.*--language"):
            qtts.speak_book(model, "book.md", "book.wav")
        qtts.speak_book(model, "book.md", "book.wav", language=remedy)
    assert family.begun == []


def test_a_books_own_cover_that_cannot_be_used_is_left_out(speak, monkeypatch, caplog):
    document = Document([Chapter("One", [Block("paragraph", "Anna say99 came.")])], Metadata(cover=b"<svg/>"))
    monkeypatch.setattr("qtts.books.structure.chapters.document_of", lambda text: document)
    speak("book.mp3")
    assert "cover cannot be used" in caplog.text and soundfile.read("book.mp3")[0].any()


def test_with_a_loudness_the_voices_of_a_book_are_as_loud_as_each_other(speak, monkeypatch):
    class Humming(ScriptedDecoder):
        def decode(self, frames):
            return (self.level * np.sin(np.arange(len(frames) * FRAME) * np.pi / 4 + 0.3)).astype(np.float32)

    def decoder(family, voice):
        made = Humming(family)
        made.level = {"own": 0.2, "other": 0.05}[voice]
        return made

    monkeypatch.setattr(Scripted, "decoder", decoder)
    Path("book.md").write_text("Anna say200 came.\n\n[voice:other] Ben say200 left.")
    for loudness, ratio in (None, 4), (-20, 1):
        speak(loudness=loudness)
        samples = soundfile.read("book.wav")[0]
        assert samples[RATE // 2 : RATE].std() / samples[-RATE : -RATE // 2].std() == pytest.approx(ratio, rel=0.05)


def test_a_retake_needs_kept_work(speak):
    speak()
    with pytest.raises(qtts.OptionError, match="--keep-work"):
        speak(retake=1)


def test_the_report_has_what_was_cut_retried_or_odd_with_times_that_a_retake_takes(speak, caplog):
    usual = [f"Here say99 say99 is the {word} line." for word in "first second third fourth fifth sixth".split()]  # noqa: SIM905
    odd = [
        "Here say1 say1 is one that drops its words.",
        "Here it goes on forever and ever.",
        "A flaky say99 say99 one.",
    ]
    Path("book.md").write_text("\n\n".join(usual + odd))
    speak(keep_work=True, seed=3, retries=3)
    assert [segment.text for segment in speak.doubtful] == odd
    lines = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    for line, text, why in zip(lines, odd, ["where its text suggests", "reached its limit", "attempts"], strict=True):
        assert why in line and text in line
    assert set(speak(retake=[line.split()[3] for line in lines], retries=0)) == set(odd)


def test_subtitles_follow_the_written_text_of_a_kept_segment(speak):
    speak(keep_work=True)
    Path("book.md").write_text(BOOK.replace("Anna", "A."))
    assert speak(replace={"A.": "Anna"}, subtitles="book.srt") == []
    assert "A. say9" in Path("book.srt").read_text()


def test_work_stays_for_the_report_and_gives_way_to_another_job(speak):
    Path("book.md").write_text(BOOK + "\nHere it goes on forever and ever.")
    speak(seed=1)
    assert set(speak(retake=speak.doubtful[-1].start + 0.01)) == {"Here it goes on forever and ever."}
    with pytest.raises(qtts.OutputError, match="--seed"):
        speak(seed=2, retake=1)
    assert len(set(speak(seed=2))) == 8
    Path("book.md").write_text(BOOK)
    assert speak() == [] and files() == ["book.md", "book.wav"]


@pytest.mark.parametrize("speed", [1, 1.3])
def test_a_damaged_segment_is_spoken_again_and_retakes_still_find_theirs(speak, speed):
    speak(keep_work=True, speed=speed)
    before, data = sounds(), bytearray(Path("book.wav.resume").read_bytes())
    data[data.index(b"--seed") + 10] ^= 1
    data[data.index(b'{"text": "Anna') - 20] ^= 1
    Path("book.wav.resume").write_bytes(data)
    assert speak(speed=speed) == ["Anna say9 came to Kellynch by the road."] and sounds() == before
    assert speak(speed=speed, retake="3@0") == ["Three"] and speak(speed=speed) == []


def test_a_retake_in_an_m4b_encodes_one_chapter_and_the_marks_fit_the_subtitles(speak, monkeypatch):
    pieces, encode = [], TrackWriter._encode_piece

    def noting(self, tracks, scratch):
        pieces.append([track.number for track in tracks])
        return encode(self, tracks, scratch)

    monkeypatch.setattr(TrackWriter, "_encode_piece", noting)
    monkeypatch.setattr("qtts.books.write.tracks.gain_for", lambda *_: -3.0)  # one tone is much of so short a book
    speak("book.m4b", keep_work=True, seed=1, subtitles="book.vtt")
    assert sorted(pieces) == [[1], [2], [3]]
    with av.open("book.m4b") as media:
        starts = [float(each["start"] * each["time_base"]) for each in media.chapters()]
    cues = re.findall(r"([\d.]+) --> .*\n(?:One|Two|Three)", Path("book.vtt").read_text())
    spoken = [0, *(start + PARAGRAPH_SECONDS for start in starts[1:])]  # a later chapter opens with a pause
    assert list(map(float, cues)) == pytest.approx(spoken, abs=0.001)
    speak("book.m4b", retake="2@0")
    assert pieces[3:] == [[2]]


def test_a_new_volume_costs_no_speech(speak):
    speak(keep_work=True, volume=0.25, seed=1)
    quiet = soundfile.read("book.wav")[0]
    assert speak() == []
    plain = soundfile.read("book.wav")[0]
    np.testing.assert_allclose(quiet, plain / 4, atol=1e-4)
    assert speak(volume=4) == []
    np.testing.assert_allclose(soundfile.read("book.wav")[0], Volume(4, RATE)(plain, last=True), atol=2e-3)


def test_the_loudness_of_an_m4b_does_not_cancel_the_volume(speak):
    def level(volume):
        speak("book.m4b", keep_work=True, volume=volume)
        with av.open("book.m4b") as media:
            return np.concatenate([frame.to_ndarray()[0] for frame in media.decode(audio=0)]).std()

    assert level(0.5) == pytest.approx(level(1) / 2, rel=0.05)
