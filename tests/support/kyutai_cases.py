"""What qtts and the official moshi package are compared on.

To record the official results again, with QTTS_ORACLE_PYTHON set, run in tests/: `python -m support.kyutai_cases`.
"""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from qtts.tools.generated.kyutai import write_checkpoint
from support.kyutai import LARGE, SMALL, tiny
from support.outside import oracle_python, run_oracle
from support.recordings import hum

RECORDED = Path(__file__).parents[1] / "families" / "kyutai" / "official.npz"
SAMPLE_STEP = 61  # the recording keeps every 61st sample, which visits every phase of every upsampling stage
TEXT = "So it is a café"
MARKED = '<break time="0.2s"/>It’s (at) 3:15 <break time="0.6s"> ( ) so<break time="0s"/>on <break time="0.3s"/>'
LONG = "The night train left the station at ten, and nobody on board had a ticket for it. " * 5 + TEXT
SEED = 6  # with these weights the text head sometimes asks for a word, and sometimes waits
NARROW = {"context": 12, "mimi": {"transformer": {"context": 10}}}  # windows that even a prefix outruns


@dataclass(frozen=True)
class Case:
    model: str = LARGE
    changes: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    text: str = TEXT
    speakers: tuple[str, ...] = ("alba",)

    @property
    def build(self):
        """The keywords of the fixtures."""
        return self.changes | ({"seed": SEED} if self.model == LARGE else {})

    def voices(self, checkpoint, folder):
        """The paths of embeddings, or of a recording that ends within a frame."""
        if self.model == LARGE:
            return [next((checkpoint / "voices").glob(f"{name}.*")) for name in self.speakers]
        samples = hum(1.73, 24000)
        samples += np.random.default_rng(0).normal(0, 0.05, len(samples))
        soundfile.write(folder / "voice.wav", samples, 24000, "PCM_16")
        return [folder / "voice.wav"]

    def for_oracle(self, checkpoint, folder):
        voices = list(map(str, self.voices(checkpoint, folder)))
        return {"checkpoint": str(checkpoint), "voices": voices, "text": self.text, "options": self.options}


CASES = {
    "plain": Case(),
    "marked": Case(options={"codebooks": 4, "cfg_alpha": 3.5}, text=MARKED),
    "one-codebook": Case(options={"codebooks": 1, "cfg_alpha": 1.0}, speakers=("marius",)),
    "slower": Case(options={"codebooks": 2, "padding_bonus": 8.0}, text=LONG[:52]),
    "dialogue": Case(options={"codebooks": 8}, text="Is it so?\n\nIt is.\n\nOh", speakers=("marius", "alba")),
    "long": Case(options={"codebooks": 2}, text=LONG),
    "split-narrow": Case(changes=NARROW | {"stacked": False}, text="It is so"),
    "guided": Case(SMALL, options={"cfg_alpha": 3.0}),
    "unguided": Case(SMALL, options={"cfg_alpha": 1.0}),
    "guided-split-narrow": Case(SMALL, NARROW | {"stacked": False}),
}


def official_results(make_checkpoint, folder):
    """Arrays by `case/name`."""
    oracle_python()  # skips before any work is done
    cases = {name: case.for_oracle(make_checkpoint(case.model, **case.build), folder) for name, case in CASES.items()}
    return run_oracle("kyutai", cases, folder)


def record():
    with tempfile.TemporaryDirectory() as scratch:

        def make_checkpoint(name, stacked=True, seed=0, **changes):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            write_checkpoint(folder, *tiny(name, **changes), stacked=stacked, seed=seed)
            return folder

        results = official_results(make_checkpoint, Path(scratch))
    thinned = {key: array[::SAMPLE_STEP] if key.endswith("/samples") else array for key, array in results.items()}
    np.savez_compressed(RECORDED, **thinned)


if __name__ == "__main__":
    record()
