"""SmolLM2-135M's trained weights through the kernels, against `transformers`.

Trained weights have the outliers that generated ones lack. `python tests/support/trained.py` prints
the table for every weight type and KV type, then for calibrated weights.
QTTS_ORACLE_PYTHON names a Python that has torch.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (lets safetensors read bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

from qtts.calibration.statistics import Statistics
from qtts.families.compiled import start_team
from qtts.kernels.kv_cache import KV_FORMATS, Attention
from qtts.kernels.product import linear
from qtts.kernels.rowwise import Activation, Norm
from qtts.kernels.tiles import Format, Matrix, repack
from qtts.kernels.transformer import Layer, RowFunction, Runner, Transformer
from qtts.text.tokenizer import JsonTokenizer
from qtts.weights.gguf_writer import QUANTS
from qtts.weights.rounding import Compensation, round_to_nearest

MODEL, REVISION = "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
FORMATS = {
    "f32": Format.F32,
    "f16": Format.F16,
    "bf16": Format.BF16,
    "q8_0": Format.Q8,
    "q6_k": Format.Q6,
    "q5_0": Format.Q5,
    "q4_0": Format.Q4,
}
CALIBRATED = ("q6_k", "q5_0", "q4_0")
PROSE = """\
The ferry leaves the island twice a day in summer and once a day in winter, if the weather allows. Most of the \
people on board know each other, and they take the same seats every time. The teacher sits by the window and marks \
her papers. The postman sleeps beside his bags. Visitors stand at the rail until the cold drives them inside, where \
they buy tea from a machine that has not given the right change for years.

For a long time the crossing was the only link to the mainland. Then a cable was laid along the sea bed, bringing \
electricity and, much later, a fast connection to the rest of the world. Some expected the young to stay once they \
could work from home. A few did. Others said that it was never the work that had drawn them away, but the wish to \
walk down a street where nobody knew their parents.

The tide governs almost everything. It rises and falls about four metres, and at low water the harbour is little \
more than a field of mud with a stream running through it. Boats lean on their keels and wait. Because the moon \
rises roughly fifty minutes later each day, the timetable slides forward through the week, and a person who has \
forgotten the date can often work it out by looking at the shore.

"Why not build a bridge?" a visitor once asked the captain. He thought about it while he brought the boat around \
the point. "We asked for one," he said. "They sent three engineers, who stayed for a month and measured everything. \
Their report was two hundred pages long, and the last page said that it would be cheaper to buy each of us a house \
in town."

In autumn the geese arrive from the north, thousands at a time, and settle on the salt marsh behind the church. \
They feed on grass during the day and move out to the sandbanks at dusk, where foxes cannot reach them. Farmers \
complain about the damage, although they are paid for it, and they are always the first to notice when the birds \
are late. By April the marsh is quiet again. The lambs are put out, the guest house is painted, and somebody climbs \
the hill to see whether the old weather station has survived another winter. It usually has, and the news is passed \
from door to door as if it were a surprise."""

SPECIAL_TOKENS = 17
STARTS = "The When In A She It After Why My Most One We If There They Our"


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


class Trained:
    def __init__(self, oracle, team):
        files = ["config.json", "model.safetensors", "tokenizer.json"]
        folder = Path(snapshot_download(MODEL, revision=REVISION, allow_patterns=files))
        self.team = team
        self.config = json.loads((folder / "config.json").read_text())
        self.tensors = load_file(folder / "model.safetensors")
        self.tokenizer = JsonTokenizer((folder / "tokenizer.json").read_bytes(), folder)
        self.tokens = np.array(self.tokenizer.encode(PROSE))
        with tempfile.TemporaryDirectory() as scratch:
            tokens, logits = Path(scratch, "tokens.npy"), Path(scratch, "logits.npy")
            np.save(tokens, self.tokens)
            script = Path(__file__).with_name("trained_oracle.py")
            subprocess.run([oracle, "-P", script, folder, tokens, logits], check=True)
            self.reference = np.load(logits)

    def _floats(self, name):
        return self.tensors[f"model.{name}.weight"].astype(np.float32)

    def _norm(self, name):
        return Norm(self._floats(name), self.config["rms_norm_eps"])

    def _matrix(self, quant, names, statistics):
        """Q6_K needs whole super-blocks, so the columns are filled up with zeros, which the kernels do not read."""
        values, kind = np.concatenate([self._floats(name) for name in names]), QUANTS[quant]
        spare = -values.shape[1] % gguf.GGML_QUANT_SIZES[kind][0]
        filled, observer = np.pad(values, [(0, 0), (0, spare)]), None
        if statistics and not statistics.gathering:
            moments = statistics.moments(names[0])
            stored = Compensation(np.pad(moments.total(), (0, spare)), moments.count, kind).round(filled)
        else:
            stored, observer = round_to_nearest(filled, kind), statistics and statistics.watch(names)
        return Matrix(FORMATS[quant], *values.shape, repack(FORMATS[quant], stored), observer=observer)

    def _model(self, quant, statistics=None):
        """A function from a KV type to a runner, and the head, which is quantised too."""
        config = self.config

        def matrix(*names):
            return self._matrix(quant, names, statistics)

        layers = [
            Layer(
                self._norm(f"{at}.input_layernorm"),
                matrix(*(f"{at}.self_attn.{part}_proj" for part in "qkv")),
                matrix(f"{at}.self_attn.o_proj"),
                self._norm(f"{at}.post_attention_layernorm"),
                matrix(f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj"),
                matrix(f"{at}.mlp.down_proj"),
            )
            for at in (f"layers.{index}" for index in range(config["num_hidden_layers"]))
        ]
        heads, head = config["num_attention_heads"], matrix("embed_tokens")
        sizes = len(layers), heads, config["num_key_value_heads"], config["hidden_size"] // heads

        def runner(kv):
            shape = Attention(*sizes, KV_FORMATS[kv], config["rope_theta"])
            return Runner(Transformer(shape, Activation.SWIGLU, layers, self._norm("norm")), self.team)

        return runner, RowFunction(self.team, head.columns, np.float32, lambda p, x: linear(p, x, head))

    def gather(self, folder, texts=128, length=128):
        """Statistics from text that the model writes itself, each from one word. It never sees PROSE."""
        statistics = Statistics(folder, [name.removeprefix("model.").removesuffix(".weight") for name in self.tensors])
        (make_runner, head), table = self._model("bf16", statistics), self._floats("embed_tokens")
        runner, random = make_runner("f16"), np.random.default_rng(0)
        tokens = np.resize([self.tokenizer.encode(word)[0] for word in STARTS.split()], texts)
        caches = [runner.new_cache() for _ in tokens]
        for _ in range(length):
            logits = head(runner.run(table[tokens], caches))
            logits[:, :SPECIAL_TOKENS] = -np.inf  # or it would end the text, and go on with its chat template
            best = np.argpartition(logits, -50)[:, -50:]
            scores = np.take_along_axis(logits, best, axis=1) + random.gumbel(size=best.shape)
            tokens = best[np.arange(texts), scores.argmax(axis=1)]
        statistics.gathering = False
        return statistics

    def compare(self, quant, kv_types, statistics=None):
        """Mean KL divergence from the reference and top-1 agreement, for each KV type."""
        make_runner, head = self._model(quant, statistics)
        table_type = QUANTS["q8_0" if quant[0] == "q" else quant]  # tables keep 8 bits
        inputs = gguf.dequantize(gguf.quantize(self._floats("embed_tokens")[self.tokens], table_type), table_type)
        results = {}
        for kv in kv_types:
            runner = make_runner(kv)
            logits = head(runner.run(inputs, [runner.new_cache()] * len(inputs)))
            pairs = zip(map(log_softmax, self.reference), map(log_softmax, logits), strict=True)
            divergence = np.mean([np.sum(np.exp(wanted) * (wanted - found)) for wanted, found in pairs])
            results[kv] = divergence, np.mean(logits.argmax(1) == self.reference.argmax(1))
        return results


def main():
    oracle = os.environ.get("QTTS_ORACLE_PYTHON") or sys.exit("Set QTTS_ORACLE_PYTHON to a Python that has torch.")
    trained, kv_types = Trained(oracle, start_team(2)), ("f32", "f16", "q8")
    print(f"Mean KL divergence (top-1 agreement) over {len(trained.tokens)} tokens\n")
    print("| Weights |", " | ".join(f"KV {kv}" for kv in kv_types), "|\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        statistics = trained.gather(Path(scratch))
        for quant, used in [*((each, None) for each in FORMATS), *((each, statistics) for each in CALIBRATED)]:
            cells = (f"{kl:.2g} ({agreement:.1%})" for kl, agreement in trained.compare(quant, kv_types, used).values())
            print(f"| {quant}{', calibrated' if used else ''} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
