"""Every tensor of a checkpoint: its name there, its shape, and its name in GGUF."""

from collections.abc import Iterator

from qtts.families.qwen3.config import (
    ARCHITECTURE,
    CODEC_ARCHITECTURE,
    Config,
    VocoderConfig,
    read_codec_transformer,
)
from qtts.files.fields import Fields
from qtts.kernels.config import TransformerConfig
from qtts.weights.conversion import Role, TensorEntry, codebook, module


def _attention(
    source: str, target: str, stack: TransformerConfig, role: Role, norm_bias: int = 0
) -> Iterator[TensorEntry]:
    queries, keys = stack.heads * stack.head_dim, stack.kv_heads * stack.head_dim
    for part, rows in (("q", queries), ("k", keys), ("v", keys)):
        yield from module(f"{source}.self_attn.{part}_proj", f"{target}.attn_{part}", rows, stack.width, role=role)
    yield from module(f"{source}.self_attn.o_proj", f"{target}.attn_output", stack.width, queries, role=role)
    yield from module(f"{source}.input_layernorm", f"{target}.attn_norm", stack.width, bias=norm_bias)
    yield from module(f"{source}.post_attention_layernorm", f"{target}.ffn_norm", stack.width, bias=norm_bias)


def _gated(source: str, target: str, stack: TransformerConfig, role: Role) -> Iterator[TensorEntry]:
    for part in ("gate", "up"):
        yield from module(
            f"{source}.mlp.{part}_proj", f"{target}.ffn_{part}", stack.feed_forward, stack.width, role=role
        )
    yield from module(f"{source}.mlp.down_proj", f"{target}.ffn_down", stack.width, stack.feed_forward, role=role)


def _layer_scales(source: str, target: str, width: int) -> Iterator[TensorEntry]:
    yield TensorEntry(f"{source}.self_attn_layer_scale.scale", (width,), f"{target}.attn_scale")
    yield TensorEntry(f"{source}.mlp_layer_scale.scale", (width,), f"{target}.ffn_scale")


def _language_model(source: str, target: str, stack: TransformerConfig, role: Role) -> Iterator[TensorEntry]:
    for index in range(stack.layers):
        layer, block = f"{source}.layers.{index}", f"{target}.blk.{index}"
        yield from _attention(layer, block, stack, role)
        yield from _gated(layer, block, stack, role)
        for part in "qk":
            yield from module(f"{layer}.self_attn.{part}_norm", f"{block}.attn_{part}_norm", stack.head_dim)
    yield from module(f"{source}.norm", f"{target}.output_norm", stack.width)


def _conv(source: str, target: str, outputs: int, inputs: int, kernel: int) -> Iterator[TensorEntry]:
    return module(source, target, outputs, inputs, kernel, bias=outputs)


def _speaker_encoder(keys: Fields) -> Iterator[TensorEntry]:
    channels, kernels = keys.integers("enc_channels"), keys.integers("enc_kernel_sizes")
    if len(channels) < 3 or len(kernels) != len(channels):
        raise keys.invalid("enc_kernel_sizes", "one size for each of at least three stages")
    scale, squeezed = keys.integer("enc_res2net_scale", most=64), keys.integer("enc_se_channels")
    yield from _conv("speaker_encoder.blocks.0.conv", "spk_enc.conv0", channels[0], keys.integer("mel_dim"), kernels[0])
    for index in range(1, len(channels) - 1):
        source, target, width = f"speaker_encoder.blocks.{index}", f"spk_enc.blk.{index}", channels[index]
        yield from _conv(f"{source}.tdnn1.conv", f"{target}.tdnn1", width, channels[index - 1], 1)
        yield from _conv(f"{source}.tdnn2.conv", f"{target}.tdnn2", width, width, 1)
        for part in range(scale - 1):
            names = f"{source}.res2net_block.blocks.{part}.conv", f"{target}.res2net.{part}"
            yield from _conv(*names, width // scale, width // scale, kernels[index])
        yield from _conv(f"{source}.se_block.conv1", f"{target}.se.conv1", squeezed, width, 1)
        yield from _conv(f"{source}.se_block.conv2", f"{target}.se.conv2", width, squeezed, 1)
    width, attention = channels[-1], keys.integer("enc_attention_channels")
    yield from _conv("speaker_encoder.mfa.conv", "spk_enc.mfa", width, width, kernels[-1])
    yield from _conv("speaker_encoder.asp.tdnn.conv", "spk_enc.asp.tdnn", attention, 3 * width, 1)
    yield from _conv("speaker_encoder.asp.conv", "spk_enc.asp.conv", width, attention, 1)
    yield from _conv("speaker_encoder.fc", "spk_enc.fc", keys.integer("embedding_length"), 2 * width, 1)


def language_entries(config: Config) -> Iterator[TensorEntry]:
    width, text, predictor = config.talker.width, config.text_width, config.predictor
    yield from module("talker.model.text_embedding", "talker.text_embd", config.text_vocabulary, text, role="table")
    for index, rows, columns in ((1, config.text_feed_forward, text), (2, width, config.text_feed_forward)):
        names = f"talker.text_projection.linear_fc{index}", f"talker.text_proj.fc{index}"
        yield from module(*names, rows, columns, bias=rows, role="matrix")
    yield from module(
        "talker.model.codec_embedding", "talker.codec_embd", config.talker_vocabulary, width, role="table"
    )
    yield from _language_model("talker.model", "talker", config.talker, "matrix")
    yield from module("talker.codec_head", "talker.codec_head", config.talker_vocabulary, width, role="matrix")
    source = "talker.code_predictor"
    yield from _language_model(f"{source}.model", "code_pred", predictor, "repeated")
    for group in range(config.codebooks - 1):
        names = f"{source}.model.codec_embedding.{group}", f"code_pred.codec_embd.{group}"
        yield from module(*names, config.codebook_size, width, role="table")
        names = f"{source}.lm_head.{group}", f"code_pred.lm_head.{group}"
        yield from module(*names, config.codebook_size, predictor.width, role="matrix")
    if predictor.width != width:
        names = f"{source}.small_to_mtp_projection", "code_pred.mtp_proj"
        yield from module(*names, predictor.width, width, bias=predictor.width, role="matrix")


def talker_entries(keys: Fields) -> Iterator[TensorEntry]:
    yield from language_entries(Config.read(keys))
    if "embedding_length" in (encoder := keys.under(f"{ARCHITECTURE}.spk_enc")):
        yield from _speaker_encoder(encoder)


def _snake(source: str, target: str, channels: int) -> Iterator[TensorEntry]:
    for part in ("alpha", "beta"):
        yield TensorEntry(f"{source}.{part}", (channels,), f"{target}.{part}")


def _decoder_front(config: VocoderConfig) -> Iterator[TensorEntry]:
    for side, count in (("first", 1), ("rest", config.books - 1)):
        source, target = f"decoder.quantizer.rvq_{side}", f"tok_dec.vq_{side}"
        for index in range(count):
            names = f"{source}.vq.layers.{index}._codebook", "embedding_sum", f"{target}.{index}.codebook"
            yield from codebook(*names, config.book_size, config.book_width)
        yield from module(
            f"{source}.output_proj", f"{target}.output_proj", config.quantised_width, config.book_width, 1
        )
        yield from module(f"{source}.input_proj", None, config.book_width, config.quantised_width, 1)
    latent, width = config.latent_width, config.transformer.width
    yield from _conv("decoder.pre_conv.conv", "tok_dec.pre_conv", latent, config.quantised_width, 3)
    source, target = "decoder.pre_transformer", "tok_dec.pre_tfm"
    yield from module(f"{source}.input_proj", f"{target}.input_proj", width, latent, bias=width)
    yield from module(f"{source}.output_proj", f"{target}.output_proj", latent, width, bias=latent)
    yield from module(f"{source}.norm", f"{target}.norm", width)
    for index in range(config.transformer.layers):
        layer, block = f"{source}.layers.{index}", f"{target}.blk.{index}"
        yield from _attention(layer, block, config.transformer, "float")
        yield from _gated(layer, block, config.transformer, "float")
        yield from _layer_scales(layer, block, width)


def _decoder_tail(config: VocoderConfig) -> Iterator[TensorEntry]:
    latent, width = config.latent_width, config.decoder_width
    for index, ratio in enumerate(config.ratios):
        source, target = f"decoder.upsample.{index}", f"tok_dec.upsample.{index}"
        yield from _conv(f"{source}.0.conv", f"{target}.conv", latent, latent, ratio)
        yield from _conv(f"{source}.1.dwconv.conv", f"{target}.dwconv", latent, 1, 7)
        yield from module(f"{source}.1.norm", f"{target}.norm", latent, bias=latent)
        yield from module(f"{source}.1.pwconv1", f"{target}.pwconv1", 4 * latent, latent, bias=4 * latent)
        yield from module(f"{source}.1.pwconv2", f"{target}.pwconv2", latent, 4 * latent, bias=latent)
        yield TensorEntry(f"{source}.1.gamma", (latent,), f"{target}.gamma")
    yield from _conv("decoder.decoder.0.conv", "tok_dec.dec.0.conv", width, latent, 7)
    for stage, rate in enumerate(config.rates, 1):
        source, target = f"decoder.decoder.{stage}.block", f"tok_dec.dec.{stage}"
        yield from _snake(f"{source}.0", f"{target}.snake", width)
        yield from module(f"{source}.1.conv", f"{target}.conv_t", width, width // 2, 2 * rate, bias=width // 2)
        width //= 2
        for unit in range(3):
            for half, kernel in ((1, 7), (2, 1)):
                yield from _snake(f"{source}.{unit + 2}.act{half}", f"{target}.res.{unit}.act{half}", width)
                names = f"{source}.{unit + 2}.conv{half}.conv", f"{target}.res.{unit}.conv{half}"
                yield from _conv(*names, width, width, kernel)
    last = len(config.rates) + 1
    yield from _snake(f"decoder.decoder.{last}", f"tok_dec.dec.{last}.snake", width)
    yield from _conv(f"decoder.decoder.{last + 1}.conv", f"tok_dec.dec.{last + 1}.conv", 1, width, 7)


def _encoder(codec: Fields) -> Iterator[TensorEntry]:
    keys = codec.under("encoder")
    keys.integer("num_residual_layers", most=1)
    stack = read_codec_transformer(keys, is_decoder=False)
    width, source = keys.integer("num_filters"), "encoder.encoder.layers"
    ratios, kernel = keys.integers("upsampling_ratios", most=64), keys.integer("residual_kernel_size")
    yield from _conv(f"{source}.0.conv", "tok_enc.conv.0", width, 1, keys.integer("kernel_size"))
    for stage, ratio in enumerate(reversed(ratios)):
        at, inner = 3 * stage + 1, width // keys.integer("compress")
        yield from _conv(f"{source}.{at}.block.1.conv", f"tok_enc.res.{at}.blk.1", inner, width, kernel)
        yield from _conv(f"{source}.{at}.block.3.conv", f"tok_enc.res.{at}.blk.3", width, inner, 1)
        yield from _conv(f"{source}.{at + 2}.conv", f"tok_enc.conv.{at + 2}", 2 * width, width, 2 * ratio)
        width *= 2
    at = 3 * len(ratios) + 2
    yield from _conv(f"{source}.{at}.conv", f"tok_enc.conv.{at}", stack.width, width, keys.integer("last_kernel_size"))
    for index in range(stack.layers):
        layer, block = f"encoder.encoder_transformer.layers.{index}", f"tok_enc.blk.{index}"
        yield from _attention(layer, block, stack, "float", norm_bias=stack.width)
        yield from module(f"{layer}.mlp.fc1", f"{block}.ffn_up", stack.feed_forward, stack.width)
        yield from module(f"{layer}.mlp.fc2", f"{block}.ffn_down", stack.width, stack.feed_forward)
        yield from _layer_scales(layer, block, stack.width)
    yield from module("encoder.downsample.conv", "tok_enc.downsample", stack.width, stack.width, 4)
    inner, used = keys.integer("vector_quantization_hidden_dim"), codec.integer("encoder_valid_num_quantizers") - 1
    for side, count in (("semantic", 1), ("acoustic", keys.integer("num_quantizers", most=256) - 1)):
        source, target = f"encoder.quantizer.{side}_residual_vector_quantizer", f"tok_enc.vq_{side}"
        yield from module(f"{source}.input_proj", f"{target}.input_proj", inner, stack.width, 1)
        yield from module(f"{source}.output_proj", f"{target}.output_proj", stack.width, inner, 1)
        for index in range(count):
            book, kept = f"{source}.layers.{index}.codebook", f"{target}.{index}.codebook" if index < used else None
            yield from codebook(book, "embed_sum", kept, keys.integer("codebook_size"), keys.integer("codebook_dim"))
            yield TensorEntry(f"{book}.initialized", (1,))


def codec_entries(keys: Fields) -> Iterator[TensorEntry]:
    config = VocoderConfig.read(keys)
    yield from _decoder_front(config)
    yield from _decoder_tail(config)
    yield from _encoder(keys.under(CODEC_ARCHITECTURE))
