"""The flow head: from the backbone's output and noise to a frame's latent. Row i of each array is stream i's."""

import numpy as np

from qtts.families.pocket.config import TIME_INPUTS, Config
from qtts.families.pocket.weights import HEAD_EPS, Linear, PocketWeights
from qtts.files.gguf_file import GGUFFile
from qtts.kernels.memory import Floats, allocate
from qtts.kernels.product import product
from qtts.kernels.program import Program
from qtts.kernels.rowwise import Activation, Norm, activate, combine, normalise


def time_embeddings(file: GGUFFile, config: Config, steps: int) -> Floats:
    """What each step adds to the head's condition. It is the same for every frame."""
    count, width = TIME_INPUTS[config.flow], config.flow_width
    total = np.zeros((steps, width))

    def linear(name: str, x: Floats) -> Floats:
        weight = file.floats(f"{name}.weight", width, x.shape[1])
        return np.einsum("si,oi->so", x, weight, dtype=float) + file.floats(f"{name}.bias", width)

    for index in range(count):  # a step's start, then its end
        name, times = f"flow.time.{index}", (np.arange(steps) + index) / steps
        angles = times[:, None].astype(np.float32) * file.floats(f"{name}.frequencies")
        raised = linear(f"{name}.up", np.concatenate([np.cos(angles), np.sin(angles)], axis=1))
        x = linear(f"{name}.down", raised / (1 + np.exp(-raised)))
        # Not a true RMS norm: it divides by the unbiased deviation, and leaves the mean in.
        total += x * file.floats(f"{name}.gain", width) / np.sqrt(x.var(axis=1, ddof=1, keepdims=True) + 1e-5) / count
    return total.astype(np.float32)


class FlowStep:
    """A step moves `latent` by `stride` times what the head gives. A stride of 0 leaves a row as it is."""

    def __init__(self, weights: PocketWeights, config: Config, streams: int) -> None:
        def rows(width: int) -> Floats:
            return allocate((streams, width))

        width = config.flow_width
        self.hidden, self.time = rows(config.backbone.width), rows(width)
        self.latent, self.stride = rows(config.latent_width), rows(config.latent_width)
        self.end_logit, self.next_input = rows(1), rows(config.backbone.width)
        self.program = program = Program(streams)
        summary, condition, x, y, direction = (
            self.hidden,
            rows(width),
            rows(width),
            rows(width),
            rows(config.latent_width),
        )
        modulation = rows(3 * width)
        shift, scale, gate = np.split(modulation, 3, axis=1)

        def modulate(linear: Linear, norm: Norm) -> None:
            product(program, modulation[:, : linear[0].rows], condition, *linear)
            normalise(program, y, x, norm)
            combine(program, y, y, times=scale, plus=shift)

        if weights.squeeze:
            summary = rows(weights.squeeze.rows)
            product(program, summary, self.hidden, weights.squeeze)
        product(program, self.end_logit, summary, *weights.end)
        product(program, condition, summary, *weights.condition)
        combine(program, condition, condition, plus=self.time)
        activate(program, condition, condition, Activation.SILU)
        product(program, x, self.latent, *weights.flow_input)
        for block in weights.blocks:
            modulate(block.modulation, block.norm)
            product(program, y, y, *block.up)
            activate(program, y, y, Activation.SILU)
            product(program, y, y, *block.down)
            combine(program, x, y, times=gate, plus=x)
        modulate(weights.last_modulation, Norm(None, HEAD_EPS, centred=True))
        product(program, direction, y, *weights.flow_output)
        combine(
            program, self.latent, direction, times=self.stride, plus=None if config.flow == "drifting" else self.latent
        )
        product(program, self.next_input, self.latent, weights.latent_projection)
