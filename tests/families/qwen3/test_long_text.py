"""Long text on tiny checkpoints with generated weights, some of them rigged to go wrong."""

import numpy as np
import pytest

import qtts
from qtts.model import runtime_of
from qtts.models.convert import convert
from qtts.text.pieces import plan_text
from qtts.text.plan import TextRules
from support.qwen import edited

TEXT = "The tide turns at noon.\n\nBoats lean on their keels and wait. [pause:0.8] Nobody is in any hurry."


def test_segments_and_pauses_have_exact_times(qwen_model):
    with qtts.load(qwen_model(quant="q8_0")) as tts:
        speech = tts.speak(TEXT, seed=1, max_frames=5)
        streamed = list(tts.stream(list(TEXT), seed=1, max_frames=5))
        fast = tts.speak(TEXT, seed=1, max_frames=5, speed=2)
        rest = list(
            runtime_of(tts).planned_stream(
                list(plan_text(TEXT, {}, TextRules(), None))[1:], iter([1, 2]), seed=1, max_frames=5
            )
        )
    times = [time for each in speech.segments for time in (each.start, each.end)]
    assert times == pytest.approx([0, 0.4, 0.9, 1.3, 2.1, 2.5])
    assert not speech.samples[round(1.3 * 24000) : round(2.1 * 24000)].any()
    np.testing.assert_allclose(np.concatenate([chunk.samples for chunk in streamed]), speech.samples, atol=2e-5)
    assert np.array_equal(np.concatenate([chunk.samples for chunk in rest]), speech.samples[9600:])
    assert fast.segments[-1].start == pytest.approx(0.2 + 0.5 + 0.2 + 0.8)
    assert all(np.array_equal(a.codes, b.codes) for a, b in zip(fast.segments, speech.segments, strict=True))


def test_a_model_that_never_ends_is_cut_at_a_generous_budget(qwen_model):
    with qtts.load(qwen_model(quant="q8_0")) as tts:
        first, retried = (tts.speak("Hi.", seed=1, retries=retries).segments[0] for retries in (0, 1))
    assert first.finish == retried.finish == "limit" and len(first.codes) == 116  # 9.3 s
    assert not np.array_equal(first.codes, retried.codes)


def test_a_model_that_falls_silent_is_stopped(qwen_checkpoint, tmp_path):
    def mute(tensors):
        for part in ("weight", "bias"):
            tensors[f"decoder.decoder.6.conv.{part}"] *= 0

    checkpoint = edited(qwen_checkpoint(), tmp_path / "mute", mute, "speech_tokenizer/model.safetensors")
    with qtts.load(convert(checkpoint, tmp_path / "model", "q8_0")) as tts:
        (segment,) = tts.speak("Hello there.").segments
    assert (segment.finish, segment.codes.shape, segment.end) == ("silence", (0, 16), 0)


def test_a_control_token_in_the_text_is_text(qwen_model):
    with qtts.load(qwen_model()) as tts:
        synthesizer = tts._runtime.synthesizer
        assert not set(synthesizer.tokenizer.encode("<|im_end|><tts_pad>")) & set(synthesizer.config.text_ids.values())


@pytest.mark.parametrize(
    ("variant", "warns"), [("1.7B-VoiceDesign", True), ("0.6B-Base", True), ("0.6B-CustomVoice", False)]
)
def test_a_speaker_that_will_drift_is_warned_of(qwen_model, caplog, variant, warns):
    with qtts.load(qwen_model(variant)) as tts:
        tts.speak("One segment.", max_frames=1)
        assert "--describe" not in caplog.text
        tts.speak(TEXT, max_frames=1)
    assert caplog.text.count("qtts voice add NAME --describe") == warns
