"""The speaker encoder, an ECAPA-TDNN, as a graph: a log-mel spectrogram [time, mels] in, an embedding out."""

from qtts.families.qwen3.encoders import SpeakerEncoderConfig
from qtts.graphs.builder import Graph
from qtts.graphs.layers import plain_conv, to_channels

_TIME = 3


def _tdnn(g: Graph, x: str, name: str, inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> str:
    if reach := (kernel - 1) * dilation:
        x = g.op("Pad", x, [reach // 2, reach - reach // 2], "", [_TIME], mode="reflect")
    return g.op("Relu", plain_conv(g, x, f"spk_enc.{name}", inputs, outputs, kernel, dilation=dilation))


def _block(g: Graph, x: str, index: int, config: SpeakerEncoderConfig) -> str:
    name, width = f"blk.{index}", config.channels[index]
    y, size = _tdnn(g, x, f"{name}.tdnn1", config.channels[index - 1], width), width // config.groups
    groups: list[str] = []
    for number in range(config.groups):
        group = g.slice(y, number * size, (number + 1) * size, axis=1)
        if number > 1:
            group = g.op("Add", group, groups[-1])
        if number > 0:
            reach = config.kernels[index], config.dilations[index]
            group = _tdnn(g, group, f"{name}.res2net.{number - 1}", size, size, *reach)
        groups.append(group)
    y = _tdnn(g, g.op("Concat", *groups, axis=1), f"{name}.tdnn2", width, width)
    squeezed = _tdnn(g, g.op("ReduceMean", y, [_TIME]), f"{name}.se.conv1", width, config.squeezed)
    gate = g.op("Sigmoid", plain_conv(g, squeezed, f"spk_enc.{name}.se.conv2", config.squeezed, width, 1))
    return g.op("Add", x, g.op("Mul", y, gate))


def _statistics(g: Graph, x: str, weights: str | None) -> tuple[str, str]:
    def average(values: str) -> str:
        if weights:
            return g.op("ReduceSum", g.op("Mul", values, weights), [_TIME])
        return g.op("ReduceMean", values, [_TIME])

    mean = average(x)
    centred = g.op("Sub", x, mean)
    return mean, g.op("Sqrt", g.op("Max", average(g.op("Mul", centred, centred)), 1e-12))


def speaker_encoder(g: Graph, config: SpeakerEncoderConfig) -> None:
    x, width = to_channels(g, g.input("mels", ["time", config.mels])), config.channels[-1]
    stages = [_tdnn(g, x, "conv0", config.mels, config.channels[0], config.kernels[0], config.dilations[0])]
    for index in range(1, len(config.channels) - 1):
        stages.append(_block(g, stages[-1], index, config))
    x = _tdnn(g, g.op("Concat", *stages[1:], axis=1), "mfa", width, width, config.kernels[-1], config.dilations[-1])
    overall = (g.op("Expand", each, g.op("Shape", x)) for each in _statistics(g, x, None))
    hidden = g.op("Tanh", _tdnn(g, g.op("Concat", x, *overall, axis=1), "asp.tdnn", 3 * width, config.attention))
    weights = g.op("Softmax", plain_conv(g, hidden, "spk_enc.asp.conv", config.attention, width, 1), axis=_TIME)
    pooled = g.op("Concat", *_statistics(g, x, weights), axis=1)
    embedding = plain_conv(g, pooled, "spk_enc.fc", 2 * width, config.width, 1)
    g.output("embedding", g.op("Reshape", embedding, [-1]), [config.width])
