"""The backbone's and the flow head's weights, as the kernels take them."""

from dataclasses import dataclass

import numpy as np

from qtts.families.pocket.config import Config
from qtts.files.weights import Weights
from qtts.kernels.kv_cache import Attention
from qtts.kernels.memory import Floats
from qtts.kernels.rowwise import Activation, Norm
from qtts.kernels.tiles import Format, Matrix
from qtts.kernels.transformer import Layer, Transformer

Linear = tuple[Matrix, Floats]
HEAD_EPS = 1e-6


@dataclass(frozen=True)
class FlowBlock:
    modulation: Linear  # to a shift, 1 + a scale, and a gate
    norm: Norm
    up: Linear
    down: Linear


@dataclass(frozen=True)
class PocketWeights:
    backbone: Transformer
    latent_projection: Matrix
    squeeze: Matrix | None
    end: Linear
    condition: Linear
    flow_input: Linear
    blocks: list[FlowBlock]
    last_modulation: Linear
    flow_output: Linear


def read_weights(weights: Weights, config: Config, kv_format: Format) -> PocketWeights:
    stack, latent, inner = config.backbone, config.latent_width, config.flow_width
    width, queries, keys = stack.width, stack.heads * stack.head_dim, stack.kv_heads * stack.head_dim

    def norm(name: str, size: int = width, eps: float = stack.eps) -> Norm:
        return Norm(weights.vector(f"{name}.weight", size), eps, weights.vector(f"{name}.bias", size), centred=True)

    def linear(name: str, rows: int, columns: int = inner) -> Linear:
        return weights.matrix(f"{name}.weight", rows, columns), weights.vector(f"{name}.bias", rows)

    def modulation(name: str, parts: int) -> Linear:
        matrix, bias = linear(f"{name}.modulation", parts * inner)
        with np.errstate(invalid="ignore"):  # while the weights are only being listed, the bias is not filled in
            return matrix, bias + (np.arange(len(bias)) // inner == 1).astype(np.float32)

    def layer(name: str) -> Layer:
        return Layer(
            norm(f"{name}.attn_norm"),
            weights.matrix(f"{name}.attn_qkv.weight", queries + 2 * keys, width),
            weights.matrix(f"{name}.attn_output.weight", width, queries),
            norm(f"{name}.ffn_norm"),
            weights.matrix(f"{name}.ffn_up.weight", stack.feed_forward, width),
            weights.matrix(f"{name}.ffn_down.weight", width, stack.feed_forward),
        )

    def block(name: str) -> FlowBlock:
        mlp = linear(f"{name}.up", inner), linear(f"{name}.down", inner)
        return FlowBlock(modulation(name, 3), norm(f"{name}.norm", inner, HEAD_EPS), *mlp)

    attention = Attention(stack.layers, stack.heads, stack.kv_heads, stack.head_dim, kv_format, stack.rope_base, True)
    layers = [layer(f"lm.blk.{index}") for index in range(stack.layers)]
    return PocketWeights(
        Transformer(attention, Activation.GELU, layers, norm("lm.output_norm")),
        weights.matrix("lm.latent_proj.weight", width, latent),
        weights.matrix("lm.squeeze.weight", config.squeezed, width) if config.squeezed else None,
        linear("lm.end", 1, config.squeezed or width),
        linear("flow.condition", inner, config.squeezed or width),
        linear("flow.input", inner, latent),
        [block(f"flow.res.{index}") for index in range(config.flow_blocks)],
        modulation("flow.output", 2),
        linear("flow.output", latent),
    )
