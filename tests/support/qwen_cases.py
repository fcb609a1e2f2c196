"""What qtts and the official package are compared on.

To record the official results again, with QTTS_ORACLE_PYTHON set, run in tests/: `python -m support.qwen_cases`.
"""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from qtts.tools.generated.qwen3 import write_checkpoint
from support.outside import real_configs, run_oracle
from support.recordings import hum

RECORDED = Path(__file__).parents[1] / "families" / "qwen3" / "official.npz"
SAMPLE_STEP = 61  # the recording keeps every 61st sample, which visits every phase of every upsampling stage
DRAW_SEED = 5
TEXT = "Room #4 isn't far: 你好, café!\nTurn left."
LONG = 80  # frames: past the vocoder's window of 72


@dataclass(frozen=True)
class Case:
    variant: str
    options: dict
    frames: int = 6
    text: str = TEXT
    checkpoint: dict = field(default_factory=dict)  # options of `write_checkpoint`
    sampled: bool = False
    recording: tuple[float, int] | None = None  # the seconds and rate of one to clone
    transcript: str | None = None

    def for_oracle(self, make_checkpoint):
        case = {"kind": "speak", "text": self.text, "options": self.options, "frames": self.frames}
        if self.recording:
            case |= {
                "recording": hum(*self.recording).tolist(),
                "rate": self.recording[1],
                "transcript": self.transcript,
            }
        if self.sampled:
            case["draws"] = np.random.default_rng(DRAW_SEED).random(16 * (self.frames + 1), np.float32).tolist()
        return case | {"checkpoint": str(make_checkpoint(self.variant, **self.checkpoint))}


SMALL, LARGE, DESIGN = "0.6B-CustomVoice", "1.7B-CustomVoice", "1.7B-VoiceDesign"
RYAN = {"voice": "ryan"}
OTHER_SIZES = {"hidden_size": 96, "intermediate_size": 200, "num_attention_heads": 6, "text_hidden_size": 80}
LANGUAGES = ["chinese", "german", "italian", "portuguese", "spanish", "japanese", "korean", "french", "russian"]
GREEDY = {
    "small-preset": Case(SMALL, RYAN | {"language": "english"}, LONG),
    "large-instructed": Case(LARGE, {"voice": "Vivian", "language": "english", "instruct": "Speak softly."}, LONG),
    "large-preset": Case(LARGE, {"voice": "uncle_fu"}),
    "auto": Case(SMALL, RYAN),
    **{language: Case(SMALL, RYAN | {"language": language}, 3, "Hi.") for language in LANGUAGES},
    "dialect-for-auto": Case(SMALL, {"voice": "eric"}),
    "dialect-for-chinese": Case(SMALL, {"voice": "dylan", "language": "chinese"}),
    "no-dialect-for-english": Case(SMALL, {"voice": "eric", "language": "english"}),
    "design": Case(DESIGN, {"instruct": "A deep, slow voice.", "language": "german"}),
    "design-undescribed": Case(DESIGN, {"instruct": ""}),
    "small-base": Case("0.6B-Base", {"language": "english"}, 12, "Hello there."),  # the text runs out
    "large-base": Case("1.7B-Base", {}),
    "long-prompt": Case(SMALL, RYAN, text=TEXT * 5),
    "rewarded-repeats": Case(SMALL, RYAN | {"repetition_penalty": 0.7}, 12),
    "ends-by-itself": Case(SMALL, RYAN, 40, checkpoint={"endless": False}),
    "other-sizes": Case(LARGE, RYAN, checkpoint={"talker_changes": OTHER_SIZES}),
}
SAMPLED = {
    "default-sampling": Case(SMALL, RYAN, sampled=True),
    "shared-values": Case(LARGE, RYAN | {"temperature": 1.4, "top_k": 20, "top_p": 0.8}, sampled=True),
    "separate-values": Case(
        SMALL,
        RYAN
        | {"temperature": 0.6, "top_k": 0, "top_p": 0.9, "repetition_penalty": 0.6}
        | {"predictor_temperature": 1.5, "predictor_top_k": 7, "predictor_top_p": 0.95},
        12,
        sampled=True,
    ),
}
CLONED = {
    f"{size}-{name}": Case(
        f"{size}-Base", {"language": "english"}, 20, text, recording=recording, transcript=transcript
    )
    for size in ("0.6B", "1.7B")
    for name, (text, recording, transcript) in {
        "embedding": ("Hello there.", (1.3, 24000), None),
        "text-shorter": ("Hi.", (11.03, 24000), "What I said."),  # past the windows of the vocoder and the encoder
        "text-longer": (TEXT, (1.21, 16000), "Ah."),
    }.items()
}
TEXTS = [
    "Hello, world! It's 3:45pm; we'll've paid $1,234.50 by 2031-07-04.",
    "# Title\n\n## C# and #tags ###\r\n\tindented  twice   \n",
    "你好，世界。こんにちは、カタカナ。안녕하세요! Привет, мир. مرحبا नमस्ते สวัสดี",
    "iPhone McDonald O'Reilly DON'T",
    "cafe\u0301 café Ångstro\u0308m ﬁ ①²٣ 👩‍👩‍👧 a\u00a0b\u2028c",
]


def official_results(make_checkpoint, folder, vocabulary=None):
    """Arrays by `case/name`. `vocabulary` adds the token ids that this one gives."""
    cases = {name: case.for_oracle(make_checkpoint) for name, case in (GREEDY | SAMPLED | CLONED).items()}
    cases["generated-ids"] = {"kind": "tokenize", "texts": TEXTS, "checkpoint": str(make_checkpoint(SMALL))}
    if vocabulary:
        cases["real-ids"] = cases["generated-ids"] | {"checkpoint": str(make_checkpoint(SMALL, vocabulary=vocabulary))}
    return run_oracle("qwen", cases, folder)


def record():
    with tempfile.TemporaryDirectory() as scratch:

        def make_checkpoint(variant, **options):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            write_checkpoint(folder, variant, **options)
            return folder

        results = official_results(make_checkpoint, Path(scratch), real_configs() / "qwen-tokenizer")
    thinned = {key: array[::SAMPLE_STEP] if key.endswith("/samples") else array for key, array in results.items()}
    np.savez_compressed(RECORDED, **thinned)


if __name__ == "__main__":
    record()
