"""What qtts and the official Pocket TTS package are compared on.

To record the official results again, with QTTS_ORACLE_PYTHON set, run in tests/: `python -m support.pocket_cases`.
"""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

import qtts
from qtts.models.convert import convert
from qtts.tools.generated.pocket import write_checkpoint
from support.outside import oracle_python, run_oracle
from support.pocket import tiny_settings
from support.pocket_texts import text_cases
from support.recordings import hum

RECORDED = Path(__file__).parents[1] / "families" / "pocket" / "official.npz"
SAMPLE_STEP = 61  # the recording keeps every 61st sample, which visits every phase of every upsampling stage
SEED = 5
TEXT = "room #4 isn’t far: 你好, café"
SENTENCES = (
    "The night train left the station at ten, and nobody on board had a ticket. "
    "It cost 3.50 to ride as far as the harbour on the other side of the hills! Who knew?"
)
LONG = 20  # frames: past the decoder's window of 250 steps
ALWAYS = -1e9  # as an end threshold


@dataclass(frozen=True)
class Case:
    variant: str = "english"
    changes: dict = field(default_factory=dict)  # to `tiny_settings`
    options: dict = field(default_factory=lambda: {"max_frames": 6})
    text: str = TEXT
    recording: tuple[float, int] | None = None  # the seconds and rate of one to clone
    exporter: str | None = None  # "qtts" clones for the package; "official" also gives its voice file

    def voice(self, config, folder):
        """The path of a state file or a recording."""
        if not self.recording:
            return config.parent / "embeddings" / "alba.safetensors"
        samples, rate = hum(*self.recording), self.recording[1]
        samples += np.random.default_rng(0).normal(0, 0.05, len(samples))  # hiss, on which resamplers differ
        samples[-rate // 5 :] *= 0.005  # a quiet end, which is cut off
        soundfile.write(folder / "voice.wav", samples, rate, "PCM_16")
        return folder / "voice.wav"

    def for_oracle(self, config, folder):
        folder.mkdir()
        voice, random = (
            self.voice(config, folder),
            np.random.default_rng(np.random.SeedSequence(SEED, spawn_key=(0, 0))),
        )
        np.save(folder / "draws.npy", random.standard_normal((200, 32), np.float32))
        if self.exporter == "qtts":
            with qtts.load(convert(config, folder / "model", "f32")) as tts:
                tts.clone(voice, raw=True).save(voice := folder / "ours.safetensors")
        paths = {"config": str(config), "voice": str(voice), "draws": str(folder / "draws.npy")}
        exports = self.exporter == "official"
        return {"kind": "speak", "text": self.text, "options": self.options, "exports": exports, **paths}


def _flow(kind):
    return {"flow_lm": {"flow": {"type": kind}}}


JANUARY = {
    "pad_with_spaces_for_short_inputs": True,
    "flow_lm": {"insert_bos_before_voice": False},
    "mimi": {"inner_dim": 512},
}
ARCHITECTURES = {
    "6-layer": ("english", {"flow_lm": {"transformer": {"num_layers": 6}}}, {}),
    "24-layer": ("french_24l", {}, {}),
    "2026-01": ("english", JANUARY, {}),
    "drifting": ("english", _flow("drifting"), {}),
    "flow-matching": ("english", _flow("flow_matching"), {"flow_steps": 16}),
    "three-steps": ("english", {}, {"flow_steps": 3}),
    **{size: (f"english_{size}_2026-10", {}, {}) for size in ("18m", "7m", "2m")},
}


def three_ways(name, variant, changes, options):
    quiet, noisy = options | {"temperature": 0, "max_frames": 6}, options | {"max_frames": LONG}
    return {
        f"{name}-state": Case(variant, changes, quiet, "hi there"),
        f"{name}-recording": Case(variant, changes, quiet, recording=(1.73, 24000)),  # past the encoder's window
        f"{name}-noise": Case(variant, changes, noisy),
    }


CASES = {key: case for name, built in ARCHITECTURES.items() for key, case in three_ways(name, *built).items()} | {
    "hot": Case(options={"temperature": 1.3, "max_frames": 6}),
    "recording-16k": Case(recording=(1.3, 16000)),
    "recording-44k": Case(recording=(1.3, 44100)),
    "recording-8k": Case(recording=(1.3, 8000)),
    "our-export": Case(recording=(1.3, 24000), exporter="qtts"),
    "their-export": Case("english_2m_2026-10", recording=(1.1, 24000), exporter="official"),
    "few-words": Case(options={"eos_threshold": ALWAYS}, text="One two three four"),
    "more-words": Case(options={"eos_threshold": ALWAYS}, text="One two three four five"),
    "none-after": Case(options={"eos_threshold": ALWAYS, "frames_after_eos": 0}),
    "seven-after": Case(options={"eos_threshold": ALWAYS, "frames_after_eos": 7}),
    "recommended-after": Case(changes={"model_recommended_frames_after_eos": 2}, options={"eos_threshold": ALWAYS}),
    "ends-by-itself": Case(options={"eos_threshold": -28.7}),
    "cap": Case(options={}, text="Hi."),
    "cap-after-end": Case(options={"eos_threshold": ALWAYS, "frames_after_eos": 100}, text="Hi."),
    "chunks": Case(options={"eos_threshold": ALWAYS}, text=SENTENCES),
}


def official_results(make_checkpoint, folder):
    """Arrays by `case/name`."""
    oracle_python()  # skips before any work is done
    cases = {
        name: case.for_oracle(make_checkpoint(case.variant, **case.changes), folder / name)
        for name, case in CASES.items()
    }
    return run_oracle("pocket", cases | text_cases(folder), folder)


def record():
    with tempfile.TemporaryDirectory() as scratch:

        def make_checkpoint(variant, **changes):
            return write_checkpoint(Path(tempfile.mkdtemp(dir=scratch)), tiny_settings(variant, **changes))

        results = official_results(make_checkpoint, Path(scratch))
    thinned = {key: array[::SAMPLE_STEP] if key.endswith("/samples") else array for key, array in results.items()}
    np.savez_compressed(RECORDED, **thinned)


if __name__ == "__main__":
    record()
