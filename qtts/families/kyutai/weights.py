"""The backbone's and the depformer's weights, as the kernels take them."""

from dataclasses import dataclass

from qtts.families.kyutai.config import Config
from qtts.files.weights import Weights
from qtts.graphs.shapes import Stack
from qtts.kernels.kv_cache import Attention
from qtts.kernels.rowwise import Activation, Norm
from qtts.kernels.tables import Table
from qtts.kernels.tiles import Format, Matrix
from qtts.kernels.transformer import CrossAttention, Layer, Transformer

_CROSS_EPS = 1e-5


@dataclass(frozen=True)
class TextInput:
    """One table for both streams of text, and a projection for each."""

    table: Table
    projections: tuple[Matrix, Matrix]


@dataclass(frozen=True)
class KyutaiWeights:
    backbone: Transformer
    text: TextInput
    codes: list[Table]
    text_head: Matrix
    depformers: list[tuple[Matrix, Transformer]]  # for each set of weights: from the backbone's output, then on
    depformer_text: TextInput
    depformer_codes: list[tuple[Table, Matrix]]
    heads: list[Matrix]


def read_weights(weights: Weights, config: Config, kv_format: Format) -> KyutaiWeights:
    main, small, books = config.backbone, config.depformer, len(config.delays)

    def matrix(name: str, rows: int, columns: int) -> Matrix:
        return weights.matrix(f"{name}.weight", rows, columns)

    def norm(name: str, stack: Stack) -> Norm:
        return Norm(weights.vector(f"{name}.weight", stack.width), stack.eps)

    def cross(name: str, width: int) -> CrossAttention:
        gain, bias = (weights.vector(f"{name}_norm.{part}", width) for part in ("weight", "bias"))
        query, output = matrix(f"{name}_q", width, width), matrix(f"{name}_output", width, width)
        return CrossAttention(Norm(gain, _CROSS_EPS, bias, True), query, matrix(f"{name}_kv", 2 * width, width), output)

    def layer(name: str, norms: str, stack: Stack) -> Layer:
        width = stack.width
        return Layer(
            norm(f"{norms}.attn_norm", stack),
            matrix(f"{name}.attn_qkv", 3 * width, width),
            matrix(f"{name}.attn_output", width, width),
            norm(f"{norms}.ffn_norm", stack),
            matrix(f"{name}.ffn_up", 2 * stack.feed_forward, width),
            matrix(f"{name}.ffn_down", width, stack.feed_forward),
            cross=cross(f"{name}.cross", width) if stack is main and config.voice_width else None,
        )

    def transformer(stack: Stack, blocks: str, norms: str, last: Norm | None) -> Transformer:
        sizes = stack.layers, stack.heads, stack.kv_heads, stack.head_dim
        attention = Attention(*sizes, kv_format, stack.rope_base or None, True, stack.window or 0)
        layers = [layer(f"{blocks}.{index}", f"{norms}.{index}", stack) for index in range(stack.layers)]
        return Transformer(attention, Activation.SWIGLU, layers, last)

    def text(name: str, inner: int, width: int) -> TextInput:
        table = weights.table(f"{name}.text_embd.weight", config.text_count + 1, inner)
        return TextInput(table, (matrix(f"{name}.text_main", width, inner), matrix(f"{name}.text_ahead", width, inner)))

    def table(name: str, width: int) -> Table:
        return weights.table(f"{name}.weight", config.code_count + 1, width)

    return KyutaiWeights(
        transformer(main, "lm.blk", "lm.blk", norm("lm.output_norm", main)),
        text("lm", main.width, main.width),
        [table(f"lm.code_embd.{book}", main.width) for book in range(books)],
        matrix("lm.text_head", config.text_logits, main.width),
        [
            (
                matrix(f"dep.{each}.input", small.width, main.width),
                transformer(small, f"dep.{each}.blk", "dep.layer", None),
            )
            for each in range(max(config.schedule) + 1)
        ],
        text("dep", config.rank, small.width),
        [
            (table(f"dep.code_embd.{book}", config.rank), matrix(f"dep.code_proj.{book}", small.width, config.rank))
            for book in range(books - 1)
        ],
        [matrix(f"dep.head.{book}", config.code_count, small.width) for book in range(books)],
    )
