import pytest

from qtts.books.write.subtitles import subtitle_file
from qtts.engine.words import WordEstimator
from qtts.speech import Segment, Word


def written(path, text, start, end):
    words = WordEstimator(text, start, 1).until(end, end, last=True)
    with subtitle_file(path) as add:
        add(Segment(text, start, end, words, "end", None, text))
        assert not path.exists()
    return path.read_text("utf-8")


def test_each_format_has_its_times_and_escapes(tmp_path):
    srt, vtt = (written(tmp_path / name, "a <b> & --> c", 3599.9996, 3601.5) for name in ("a.srt", "a.vtt"))
    assert srt == "1\n01:00:00,000 --> 01:00:01,500\na <\u2060b> & --\u2060> c\n\n"
    assert vtt.startswith("WEBVTT\n\nNOTE Word times are estimated")
    assert vtt.endswith("\n\n1\n01:00:00.000 --> 01:00:01.500\na &lt;b&gt; &amp; --&gt; c\n\n")


@pytest.mark.parametrize(
    ("text", "width"), [("The boats came in late, and we waited. " * 7, 42), ("早上好。" * 30, 21)]
)
def test_a_long_segment_becomes_short_cues_with_no_gap_or_loss(tmp_path, text, width):
    cues = [cue.split("\n") for cue in written(tmp_path / "a.srt", text.strip(), 0, 20).strip().split("\n\n")]
    lines, times = [line for cue in cues for line in cue[2:]], [cue[1].split(" --> ") for cue in cues]
    assert max(map(len, cues)) <= 4 and max(map(len, lines)) <= width
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert [start for start, _ in times] + ["00:00:20,000"] == ["00:00:00,000"] + [end for _, end in times]


def test_a_number_is_shown_as_written_for_as_long_as_it_is_said(tmp_path):
    def segment(start, written, *words):
        timed = [Word(text, start + at, start + at + 1, False, form) for at, (text, form) in enumerate(words)]
        return Segment(" ".join(text for text, _ in words), start, start + len(words), timed, "end", None, written)

    with subtitle_file(tmp_path / "a.srt") as add:
        add(segment(0, "Pay $200", ("Pay", "Pay"), ("two", "$200")))
        add(segment(2, "", ("hundred", "")))
        add(segment(3, "now.", ("dollars", ""), ("now.", "now.")))
    expected = "1\n00:00:00,000 --> 00:00:04,000\nPay $200\n\n2\n00:00:04,000 --> 00:00:05,000\nnow.\n\n"
    assert (tmp_path / "a.srt").read_text() == expected
