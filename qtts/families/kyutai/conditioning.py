"""What is worked out once for a voice, and for a strength of guidance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import OptionError, VoiceError
from qtts.families.kyutai.codec import Codec
from qtts.families.kyutai.files import ModelFile
from qtts.families.kyutai.programs import Embedder
from qtts.families.kyutai.streams import PreparedVoice, given_codes, input_rows
from qtts.families.kyutai.weights import KyutaiWeights
from qtts.families.kyutai.words import NOTHING
from qtts.kernels.memory import Floats
from qtts.kernels.team import Team
from qtts.kernels.transformer import Runner, memorise

_SLOTS, _USUAL_ROWS, _MOST_ROWS = 5, 125, 1000
_MOST_PREFIX_FRAMES = 1500


class Conditioner:
    """It may be used on any thread, so it runs programs of its own."""

    def __init__(self, file: ModelFile, weights: KyutaiWeights, team: Team, codec: Codec) -> None:
        self._file, self._config, self._weights, self._team, self._codec = file.gguf, file.config, weights, team, codec
        self._width, self.no_prefix = file.config.backbone.width, np.zeros((0, len(file.config.delays)), np.int32)
        self._tables = {
            name: self._project(name, self._file.floats(f"condition.{name}.embd.weight", each.rows, each.width))
            for name, each in self._config.conditions.items()
        }

    def _project(self, name: str, rows: Floats) -> Floats:
        weight = self._file.floats(f"condition.{name}.proj.weight", self._width, rows.shape[1])
        return np.einsum("ri,oi->ro", rows, weight)

    def condition(self, guidance: float) -> Floats:
        """What is added to every input. A model with a `cfg` table has learnt guidance, and needs no second row."""
        total = np.zeros(self._width, np.float32)
        for name, condition in self._config.conditions.items():
            value = "ok" if name == "control" else str(float(guidance))
            if value not in condition.values:
                raise OptionError(
                    f"This model has learnt some values of cfg_alpha only. Use: {', '.join(condition.values)}."
                )
            total += self._tables[name][condition.values.index(value)]
        return total

    def from_embeddings(self, embeddings: Sequence[NDArray[Any]]) -> PreparedVoice:
        width, rows = self._config.voice_width, len(embeddings[0]) if embeddings and embeddings[0].ndim else _USUAL_ROWS
        if not 0 < rows <= _MOST_ROWS or any(each.shape != (rows, width) for each in embeddings):
            shapes = ", ".join(str(each.shape) for each in embeddings)
            raise VoiceError(f"This model takes voices of one length and of width {width}, not {shapes}. Use its own.")
        source = self._file.floats("condition.speaker_wavs.padding", 1, self._width).repeat(_SLOTS * rows, axis=0)
        for slot, embedding in enumerate(embeddings):
            source[slot * rows : (slot + 1) * rows] = self._project("speaker_wavs", embedding.astype(np.float32))
        periods = np.float32(1e4) ** np.linspace(0, 1, self._width // 2, dtype=np.float32)
        angles = np.arange(len(source), dtype=np.float32)[:, None] / periods
        source += self._config.position_scale * np.concatenate([np.cos(angles), np.sin(angles)], axis=1)
        return PreparedVoice(self.no_prefix, tuple(embeddings), memorise(self._weights.backbone, self._team, source))

    def from_prefix(self, prefix: NDArray[Any]) -> PreparedVoice:
        """Every token of its steps is known beforehand, so they are one prefill."""
        config, books = self._config, len(self._config.delays)
        shaped = prefix.ndim == 2 and prefix.shape[1] == books and 0 < len(prefix) <= _MOST_PREFIX_FRAMES
        if not shaped or prefix.dtype.kind == "f" or not 0 <= prefix.min() <= prefix.max() < config.code_count:
            raise VoiceError(f"This voice is not 1 to {_MOST_PREFIX_FRAMES} frames of {books} codes. Clone it again.")
        prefix, embed = prefix.astype(np.int32), Embedder(self._weights, self._team)
        steps = (
            input_rows(config, prefix, step, (NOTHING, NOTHING), given_codes(config, prefix, step - 1))
            for step in range(len(prefix))
        )
        runner = Runner(self._weights.backbone, self._team)
        caches = runner.new_cache(), runner.new_cache()
        runner.run(embed(np.concatenate(list(steps))), caches * len(prefix))
        return PreparedVoice(prefix, caches=caches, primed=self._codec.prime(prefix))
