"""Tiny models that know eight sentences by heart, used as a user would, and heard by Whisper.

Their teacher is a real Piper voice, and their codes are the trained Mimi's. They are trained anew on each run.
"""

import json
import shutil
import subprocess
import sys
import urllib.request

import numpy as np
import pytest
import soundfile
import soxr

import qtts
from qtts.families.kyutai.codec import Codec
from qtts.families.kyutai.files import ModelFile
from qtts.options import LoadOptions
from qtts.tools.generated import kyutai, qwen3
from support import mimi, moshi_client
from support.kyutai import LARGE, SMALL, tiny
from support.outside import oracle_python, run_oracle
from support.server import running
from support.whisper import transcribe, word_error_rate, words

pytestmark = pytest.mark.slow
SENTENCES = (
    "Good morning.",
    "Where did you put the keys?",
    "A sudden storm forced the fishing boats back to the shore.",
    "Wait. The bread is still warm.",
    "She opened the letter, read it twice, and began to laugh.",
    "Thank you very much.",
    "Children usually learn a new language faster than their parents do, and they never seem to mind a mistake.",
    "Please close the window.",
)
TEXT, RATE, STEPS, MOST_ERRORS = "\n\n".join(SENTENCES), 24000, 200, 0.05
SETTINGS = {  # flags of `qtts convert`, and keywords of `load`
    "default": ((), {}),
    "f32": (("--quant", "f32"), {}),
    "calibrated q4_0": (("--quant", "q4_0"), {}),
    "q8 cache": ((), {"kv_cache": "q8"}),
}


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "qtts", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def write_kyutai(folder):
    """The large model's build, with the small one's 16 codebooks, which halves the training."""
    keys = "n_q", "dep_q", "delays", "depformer_weights_per_step_schedule", "card", "text_card"
    depformer = {"dim": 64, "num_layers": 1, "dim_feedforward": 192, "low_rank_embeddings": 32}
    changes = {key: kyutai.published_config(SMALL)[key] for key in keys}
    changes |= {f"depformer_{key}": value for key, value in depformer.items()}
    kyutai.write_checkpoint(folder, tiny(LARGE, dim=128, **changes)[0])


class Pupils:
    """The two taught checkpoints, and the codes that each has learnt."""

    def __init__(self, folder, recordings):
        self.folder, self.taught, self._converted = folder, {}, {}
        weights = folder / "kyutai" / kyutai.published_config(LARGE)["mimi_name"]
        write_kyutai(folder / "kyutai")
        qwen3.write_checkpoint(folder / "qwen3", endless=False)
        mimi.write_for_moshi(mimi.download(), weights)
        np.savez(folder / "recordings.npz", *recordings)
        lesson = {"texts": SENTENCES, "recordings": str(folder / "recordings.npz"), "mimi": str(weights)}
        for family in ("kyutai", "qwen3"):
            case = lesson | {"family": family, "checkpoint": str(folder / family), "steps": STEPS}
            self.taught[family] = list(run_oracle("taught", case, folder).values())
        self._mimi = Codec(ModelFile(next(self.model("kyutai").glob("*.gguf"))), LoadOptions.parse({"threads": 1}))

    def model(self, family, flags=()):
        if (family, flags) not in self._converted:
            out = self._converted[family, flags] = self.folder / f"model-{len(self._converted)}"
            command("convert", self.folder / family, out, *flags)
        return self._converted[family, flags]

    def decode(self, segments):
        """Mimi's sound for each segment's codes, with a pause after it."""
        return np.concatenate([np.pad(self._mimi.decoder().decode(codes), (0, RATE // 2)) for codes in segments])


@pytest.fixture(scope="module")
def pupils(steady_piper_model, tmp_path_factory):
    oracle_python()  # skips before Mimi is downloaded
    with qtts.load(steady_piper_model) as tts:
        recordings = [soxr.resample(tts.speak(text).samples, tts.sample_rate, RATE) for text in SENTENCES]
    folder = tmp_path_factory.mktemp("taught")
    yield Pupils(folder, recordings)
    shutil.rmtree(folder)  # every copy of Mimi takes 0.2 GB or more


@pytest.fixture(scope="module")
def spoken(pupils):
    """The whole text in one call, so that its segments share a batch."""
    results = {}
    for family in pupils.taught:
        for setting, (flags, options) in SETTINGS.items():
            with qtts.load(pupils.model(family, flags), **options) as tts:
                results[family, setting] = tts.speak(TEXT, seed=1)
    return results


def through_interfaces(model, folder):
    """Files of Kyutai's sound, by the way that it came."""
    paths = {name: folder / f"{name}.wav" for name in ("command", "live", "book", "openai", "moshi")}
    command("speak", TEXT, "-m", model, "-o", paths["command"], "--seed", 2)
    with qtts.load(model) as tts:
        pieces = (TEXT[start : start + 3] for start in range(0, len(TEXT), 3))
        soundfile.write(paths["live"], np.concatenate([each.samples for each in tts.stream(pieces, seed=3)]), RATE)
    (folder / "book.txt").write_text(TEXT, encoding="utf-8")
    command("speak", "-f", folder / "book.txt", "-m", model, "-o", paths["book"], "--seed", 4, "--keep-work")
    with running("-m", f"taught={model}") as server:
        body = json.dumps({"model": "taught", "input": TEXT, "voice": "alba", "response_format": "wav", "seed": 5})
        request = urllib.request.Request(f"{server.url}/v1/audio/speech", body.encode())
        request.add_header("Content-Type", "application/json")
        with urllib.request.urlopen(request) as answer:
            paths["openai"].write_bytes(answer.read())
        calls = [[*map(moshi_client.text, sentence.split()), moshi_client.EOS] for sentence in SENTENCES]
        sounds = [moshi_client.decoded("Pcm", moshi_client.say(server, *call, format="Pcm", seed=6)) for call in calls]
        soundfile.write(paths["moshi"], np.concatenate([np.pad(each, (0, RATE // 2)) for each in sounds]), RATE)
    return {("kyutai", name): path for name, path in paths.items()}


@pytest.fixture(scope="module")
def heard(pupils, spoken):
    """Qwen's own codec is generated, so Mimi decodes its codes."""
    sounds = {(family, "teacher"): pupils.decode(codes) for family, codes in pupils.taught.items()}
    for (family, setting), speech in spoken.items():
        codes = [segment.codes for segment in speech.segments]
        sounds[family, setting] = speech.samples if family == "kyutai" else pupils.decode(codes)
    paths = through_interfaces(pupils.model("kyutai"), pupils.folder)
    for key, samples in sounds.items():
        paths[key] = pupils.folder / f"{' '.join(key)}.wav"
        soundfile.write(paths[key], samples, RATE)
    transcripts = dict(zip(paths, transcribe(list(paths.values())), strict=True))
    for key, transcript in transcripts.items():
        print(f"{key}: {word_error_rate(TEXT, transcript):.1%} of {len(words(TEXT))} words wrong. {transcript}")
    return transcripts


CASES = [(family, setting) for family in ("kyutai", "qwen3") for setting in SETTINGS]
INTERFACES = [("kyutai", name) for name in ("command", "live", "book", "openai", "moshi")]


@pytest.mark.parametrize("case", CASES, ids=" ".join)
def test_every_segment_ends_by_itself_where_it_was_taught_to(case, pupils, spoken):
    segments, taught = spoken[case].segments, pupils.taught[case[0]]
    assert [(each.text, each.finish, each.retries) for each in segments] == [(text, "end", 0) for text in SENTENCES]
    assert [len(each.codes) for each in segments] == list(map(len, taught))
    right = np.mean(np.concatenate([each.codes for each in segments]) == np.concatenate(taught))
    print(f"{case}: {right:.1%} of the codes are the taught ones")
    assert right > 0.9


@pytest.mark.parametrize("case", CASES + INTERFACES, ids=" ".join)
def test_whisper_recovers_the_words_with_no_first_or_last_one_clipped(case, heard):
    assert word_error_rate(TEXT, heard[case]) < MOST_ERRORS
    got = iter(words(heard[case].replace("'", " ")))  # it writes "She'd" for the teacher's own "She"
    edges = [words(sentence)[end] for sentence in SENTENCES for end in (0, -1)]
    assert [word for word in edges if word not in got] == []  # in order, since each search goes on from the last
