"""The talker's and the predictor's weights, as the kernels take them."""

from dataclasses import dataclass

from qtts.families.qwen3.config import Config, StackConfig
from qtts.files.weights import Weights
from qtts.kernels.kv_cache import Attention
from qtts.kernels.memory import Floats
from qtts.kernels.rowwise import Activation, Norm
from qtts.kernels.tables import Table
from qtts.kernels.tiles import Format, Matrix
from qtts.kernels.transformer import Layer, Transformer

Linear = tuple[Matrix, Floats]


@dataclass(frozen=True)
class QwenWeights:
    text_projection: tuple[Linear, Linear]
    talker: Transformer
    predictor: Transformer
    projection: Linear | None  # from the talker's width to the predictor's, if they differ
    tables: list[Table]  # one for each code of a frame, at the talker's width
    heads: list[Matrix]  # likewise: the talker's, then the predictor's


def _transformer(weights: Weights, prefix: str, stack: StackConfig, kv_format: Format) -> Transformer:
    width, queries, keys = stack.width, stack.heads * stack.head_dim, stack.kv_heads * stack.head_dim

    def norm(name: str, size: int = width) -> Norm:
        return Norm(weights.vector(f"{name}.weight", size), stack.eps)

    def layer(name: str) -> Layer:
        qkv = {f"{name}.attn_q.weight": queries, f"{name}.attn_k.weight": keys, f"{name}.attn_v.weight": keys}
        return Layer(
            norm(f"{name}.attn_norm"),
            weights.stacked(qkv, width),
            weights.matrix(f"{name}.attn_output.weight", width, queries),
            norm(f"{name}.ffn_norm"),
            weights.stacked({f"{name}.ffn_{part}.weight": stack.feed_forward for part in ("gate", "up")}, width),
            weights.matrix(f"{name}.ffn_down.weight", width, stack.feed_forward),
            (norm(f"{name}.attn_q_norm", stack.head_dim), norm(f"{name}.attn_k_norm", stack.head_dim)),
        )

    attention = Attention(stack.layers, stack.heads, stack.kv_heads, stack.head_dim, kv_format, stack.rope_base)
    layers = [layer(f"{prefix}.blk.{index}") for index in range(stack.layers)]
    return Transformer(attention, Activation.SWIGLU, layers, norm(f"{prefix}.output_norm"))


def read_weights(weights: Weights, config: Config, kv_format: Format) -> QwenWeights:
    talker, predictor, text, groups = config.talker, config.predictor, config.text_width, range(config.groups - 1)

    def linear(name: str, rows: int, columns: int) -> Linear:
        return weights.matrix(f"{name}.weight", rows, columns), weights.vector(f"{name}.bias", rows)

    return QwenWeights(
        (linear("talker.text_proj.fc1", text, text), linear("talker.text_proj.fc2", talker.width, text)),
        _transformer(weights, "talker", talker, kv_format),
        _transformer(weights, "code_pred", predictor, kv_format),
        linear("code_pred.mtp_proj", predictor.width, talker.width) if predictor.width != talker.width else None,
        [weights.table("talker.codec_embd.weight", talker.vocabulary, talker.width)]
        + [
            weights.table(f"code_pred.codec_embd.{group}.weight", predictor.vocabulary, talker.width)
            for group in groups
        ],
        [weights.matrix("talker.codec_head.weight", talker.vocabulary, talker.width)]
        + [
            weights.matrix(f"code_pred.lm_head.{group}.weight", predictor.vocabulary, predictor.width)
            for group in groups
        ],
    )
