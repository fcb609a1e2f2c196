"""Word times from attention, against those recorded from pocket-tts-timestamped 1.4.0 on the same weights.

To record them again, give the oracle that package, and run in tests/: `python -m families.pocket.test_word_times`.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml

import qtts
from qtts.families.pocket import convert
from qtts.families.pocket.codec import PassageDecoder
from qtts.families.pocket.files import ModelFile
from qtts.families.pocket.variants import OPEN, TEXT_HEADS, VARIANTS
from qtts.models.convert import convert as convert_model
from qtts.tools.generated.pocket import write_checkpoint
from support.outside import run_oracle
from support.pocket import tiny_settings
from support.pocket_cases import SEED, SENTENCES, Case

RECORDED = Path(__file__).with_name("word_times.json")
HEADS = {"english": ((1, 1), (0, 0)), "english_7m_2026-10": ((1, 7), (1, 2))}  # the latter's share their keys
TEXTS = {"english": SENTENCES.replace("3.50", "more"), "english_7m_2026-10": "Well, the café isn't far - go and see"}
SILENT = [frame for frame in range(1000) if frame % 7 in (0, 1)]


def words_of(speech):
    return [word for segment in speech.segments for word in segment.words]


@pytest.fixture
def load(pocket_model, monkeypatch):
    def load(variant, heads=None, **options):
        monkeypatch.setattr(ModelFile, "text_heads", lambda file: HEADS[variant] if heads is None else heads)
        return qtts.load(pocket_model(variant), **options)

    return load


@pytest.mark.parametrize("variant", HEADS)
def test_times_are_those_of_the_package(variant, load, monkeypatch):
    decode, count = PassageDecoder.decode, iter(range(1000))

    def with_pauses(decoder, frames):
        return (
            decode(decoder, frames).reshape(len(frames), -1) * [[next(count) not in SILENT] for _ in frames]
        ).ravel()

    monkeypatch.setattr(PassageDecoder, "decode", with_pauses)
    with load(variant, kv_cache="f32") as tts:
        words = words_of(tts.speak(TEXTS[variant], voice="alba", raw=True, seed=SEED))
    assert [word.text for word in words] == TEXTS[variant].split()
    heard = [[round(w.start * 12.5), round(w.end * 12.5)] for w in words if not w.estimated and w.text != "-"]
    assert heard == json.loads(RECORDED.read_text())[variant]


@pytest.mark.parametrize("kv_cache", ["f16", "q8"])
def test_times_leave_the_sound_alone_and_follow_only_speed(load, kv_cache):
    text, options = "It is $5 for the two of us.", {"seed": 1, "max_frames": 24}
    with load("english", (), kv_cache=kv_cache) as tts:
        plain = tts.speak(text, **options)
    with load("english", kv_cache=kv_cache) as tts:
        speech = tts.speak(text, **options)
        batched = tts.speak_batch([text, "Another, which is somewhat longer."], **options)[0]
    with load("english", kv_cache=kv_cache, chunk_frames=1) as tts:
        chunks = list(tts.stream(text, speed=2, **options))
    words, fast = words_of(speech), [word for chunk in chunks for word in chunk.words]
    assert np.array_equal(speech.samples, plain.samples) and not words[0].estimated
    assert " ".join(filter(None, (word.written for word in words))) == text
    assert words_of(batched) == words and fast == chunks[-1].segment.words and len(chunks[-1].words) < len(fast)
    assert np.allclose([(2 * w.start, 2 * w.end) for w in fast], [(w.start, w.end) for w in words], atol=1e-3)


@pytest.mark.parametrize(("repository", "known"), [(OPEN, True), ("someone/pocket-tts", False), (None, False)])
def test_only_official_weights_have_known_heads(repository, known, pocket_checkpoint, tmp_path, monkeypatch):
    config, keys = pocket_checkpoint(), convert.general_keys
    origin = {"general.source.repo_url": f"https://huggingface.co/{repository}"} if repository else {}
    monkeypatch.setattr(convert, "general_keys", lambda *arguments: keys(*arguments) | origin)
    monkeypatch.setitem(TEXT_HEADS, config.stem, HEADS["english"])
    convert_model(config, tmp_path / "model", "f32")
    assert bool(ModelFile(next(tmp_path.glob("model/*.gguf"))).text_heads()) == known
    assert set(VARIANTS) <= set(TEXT_HEADS)


def record(folder):
    cases = {}
    for variant, heads in HEADS.items():
        config = write_checkpoint(folder / variant, tiny_settings(variant), 0)
        named = {"timestamp_heads": [{"layer": layer, "head": head} for layer, head in heads]}
        config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text(encoding="utf-8")) | named))
        case = Case(text=TEXTS[variant]).for_oracle(config, folder / variant / "case")
        random = np.random.default_rng(np.random.SeedSequence(SEED, spawn_key=(0, 0)))
        np.save(case["draws"], random.standard_normal((1000, 32), np.float32))
        cases[variant] = case | {"silent": SILENT}
    results = run_oracle("pocket_times", cases, folder)
    RECORDED.write_text(json.dumps({name: times.tolist() for name, times in results.items()}) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        record(Path(temporary))
