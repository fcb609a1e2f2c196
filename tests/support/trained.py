"""SmolLM2-135M's trained weights through the kernels, against `transformers`.

Trained weights have the outliers that generated ones lack. `python tests/support/trained.py` prints
the table for every weight type and KV type. QTTS_ORACLE_PYTHON names a Python that has torch.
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

from qtts.families.compiled import start_team
from qtts.files.gguf_writer import QUANTS
from qtts.kernels.kv_cache import KV_FORMATS, Attention
from qtts.kernels.product import linear
from qtts.kernels.program import Program
from qtts.kernels.rowwise import Activation, Norm
from qtts.kernels.tiles import Format, Matrix, repack
from qtts.kernels.transformer import Layer, Runner, Transformer
from qtts.text.tokenizer import JsonTokenizer

MODEL, REVISION = "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
FORMATS = {
    "f32": Format.F32,
    "f16": Format.F16,
    "bf16": Format.BF16,
    "q8_0": Format.Q8,
    "q5_0": Format.Q5,
    "q4_0": Format.Q4,
}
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
        self.tokens = np.array(JsonTokenizer((folder / "tokenizer.json").read_bytes(), folder).encode(PROSE))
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

    def _matrix(self, quant, *names):
        values = np.concatenate([self._floats(name) for name in names])
        return Matrix(FORMATS[quant], *values.shape, repack(FORMATS[quant], gguf.quantize(values, QUANTS[quant])))

    def _layer(self, quant, at):
        return Layer(
            self._norm(f"{at}.input_layernorm"),
            self._matrix(quant, *(f"{at}.self_attn.{part}_proj" for part in "qkv")),
            self._matrix(quant, f"{at}.self_attn.o_proj"),
            self._norm(f"{at}.post_attention_layernorm"),
            self._matrix(quant, f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj"),
            self._matrix(quant, f"{at}.mlp.down_proj"),
        )

    def compare(self, quant, kv_types):
        """Mean KL divergence from the reference and top-1 agreement, for each KV type. The head is quantised too."""
        config = self.config
        layers = [self._layer(quant, f"layers.{index}") for index in range(config["num_hidden_layers"])]
        head = self._matrix(quant, "embed_tokens")
        stored = gguf.quantize(self._floats("embed_tokens")[self.tokens], QUANTS["q8_0" if quant[0] == "q" else quant])
        inputs = gguf.dequantize(stored, QUANTS["q8_0" if quant[0] == "q" else quant])  # tables keep 8 bits
        heads = config["num_attention_heads"]
        sizes = len(layers), heads, config["num_key_value_heads"], config["hidden_size"] // heads
        results = {}
        for kv in kv_types:
            shape = Attention(*sizes, KV_FORMATS[kv], config["rope_theta"])
            runner = Runner(Transformer(shape, Activation.SWIGLU, layers, self._norm("norm")), self.team)
            hidden = runner.run(inputs, [runner.new_cache()] * len(inputs))
            program, logits = Program(len(hidden)), np.empty_like(self.reference)
            linear(program, hidden, head, out=logits)
            self.team.run(program, len(hidden))
            pairs = zip(map(log_softmax, self.reference), map(log_softmax, logits), strict=True)
            divergence = np.mean([np.sum(np.exp(wanted) * (wanted - found)) for wanted, found in pairs])
            results[kv] = divergence, np.mean(logits.argmax(1) == self.reference.argmax(1))
        return results


def main():
    oracle = os.environ.get("QTTS_ORACLE_PYTHON") or sys.exit("Set QTTS_ORACLE_PYTHON to a Python that has torch.")
    trained, kv_types = Trained(oracle, start_team(2)), ("f32", "f16", "q8")
    print(f"Mean KL divergence (top-1 agreement) over {len(trained.tokens)} tokens\n")
    print("| Weights |", " | ".join(f"KV {kv}" for kv in kv_types), "|\n|---|---|---|---|")
    for quant in FORMATS:
        cells = (f"{kl:.2g} ({agreement:.1%})" for kl, agreement in trained.compare(quant, kv_types).values())
        print(f"| {quant} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
