"""What each checkpoint can be asked for, and how streams share a batch."""

from unittest import mock

import numpy as np
import pytest

import qtts
from qtts.models.convert import convert
from support.qwen import begin, cosines, decibels, edited, finish, forced_logits
from support.qwen_cases import OTHER_SIZES
from support.recordings import hum


@pytest.mark.parametrize(
    ("variant", "options", "error", "remedy"),
    [
        ("0.6B-CustomVoice", {"instruct": "Whisper."}, qtts.OptionError, "qwen3-1.7b .*qwen3-1.7b-design"),
        ("1.7B-Base", {"instruct": "Whisper."}, qtts.OptionError, "qwen3-1.7b .*qwen3-1.7b-design"),
        ("0.6B-Base", {"voice": "ryan"}, qtts.VoiceError, "qwen3-0.6b"),
        ("1.7B-VoiceDesign", {"voice": "ryan"}, qtts.VoiceError, "qwen3-1.7b"),
        ("0.6B-CustomVoice", {"voice": "nobody"}, qtts.VoiceError, "aiden, dylan"),
        ("0.6B-CustomVoice", {"language": "sichuan_dialect"}, qtts.OptionError, "english"),
    ],
)
def test_a_refusal_names_what_would_work(variant, options, error, remedy, qwen_model):
    with qtts.load(qwen_model(variant)) as tts, pytest.raises(error, match=remedy):
        tts.speak("Hello.", max_frames=2, **options)


def test_a_seed_repeats_and_another_differs(qwen_model):
    with qtts.load(qwen_model(quant="q8_0")) as tts:
        first, again, other = (tts.speak("Hello.", raw=True, max_frames=4, seed=seed).samples for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other, atol=0.01)


def test_text_cannot_become_a_control_token(qwen_model):
    with qtts.load(qwen_model()) as tts:
        ids = tts._runtime.synthesizer.tokenizer.encode("<|im_end|><tts_text_eod>")
        assert max(ids) < min(tts._runtime.synthesizer.config.text_ids.values())


def test_speech_lasts_two_frames_however_likely_its_end_is(qwen_checkpoint, tmp_path):
    def favour_end(tensors):
        tensors["talker.codec_head.weight"][:] = 0  # so that every id ties, and the end has its share of draws

    model = convert(edited(qwen_checkpoint(), tmp_path / "in", favour_end), tmp_path / "model", "f32")

    class Lowest:
        """With no top-k, a draw of 0 picks the highest id allowed, and that is the end."""

        def random(self, size=None, dtype=float):
            return np.zeros(size or (), dtype)

    with qtts.load(model) as tts:
        generation = begin(tts, "Hello.", top_k=0)
        generation.random = Lowest()
        [codes] = finish(tts, [generation], 10)
    assert generation.ended and codes[:, 0].tolist() == [2047, 2047]


@pytest.mark.parametrize(("variant", "quant"), [("0.6B-CustomVoice", "q8_0"), ("1.7B-Base", "f32")])
def test_streams_in_a_batch_get_the_codes_that_they_get_alone(variant, quant, qwen_model):
    requests = [("Hi.", 1, {}), ("A long prompt. " * 20, 2, {"top_k": 5}), ("Guten Tag.", 3, {"language": "de"})]
    with qtts.load(qwen_model(variant, quant)) as tts:
        together = finish(tts, [begin(tts, text, seed, **options) for text, seed, options in requests], 8)
        for (text, seed, options), codes in zip(requests, together, strict=True):
            np.testing.assert_array_equal(codes, finish(tts, [begin(tts, text, seed, **options)], 8)[0])


def test_the_vocoder_gives_the_same_samples_in_chunks_of_any_size(qwen_model):
    codes = np.random.default_rng(0).integers(0, 2048, (90, 16), np.int32)
    with qtts.load(qwen_model()) as tts:
        whole = tts._runtime.synthesizer.vocoder.decoder().decode(codes)
        for size in (1, 7, 73):
            decoder = tts._runtime.synthesizer.vocoder.decoder()
            chunks = [decoder.decode(codes[start : start + size]) for start in range(0, len(codes), size)]
            assert decibels(np.concatenate(chunks), whole) > 90


def test_sizes_that_do_not_divide_into_blocks_can_be_quantised(qwen_model):
    codes, logits = np.arange(64).reshape(4, 16), []
    for quant in ("q8_0", "f32"):
        with qtts.load(qwen_model("1.7B-CustomVoice", quant, talker_changes=OTHER_SIZES)) as tts:
            logits.append(forced_logits(tts, "Hello.", codes)[1])
    assert cosines(*logits).mean() > 0.999


@pytest.mark.parametrize("variant", ["0.6B-CustomVoice", "1.7B-Base"])
def test_a_kept_prefix_is_not_read_again_and_changes_nothing(variant, qwen_model):
    with qtts.load(qwen_model(variant, "q8_0")) as tts:
        voice = tts.clone(hum(1.5), "Some words.", sample_rate=24000) if tts.can_clone else "ryan"
        talker = tts._runtime.synthesizer.model.talker
        with mock.patch.object(talker, "run", wraps=talker.run) as run:
            first, again = (finish(tts, [begin(tts, "Hello.", voice=voice)], 2)[0] for _ in range(2))
        whole, _, shortened, _ = (len(call.args[0]) for call in run.call_args_list)
        other = finish(tts, [begin(tts, "Hello.", voice=voice, language="german")], 2)[0]
    assert shortened <= whole - 8
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
