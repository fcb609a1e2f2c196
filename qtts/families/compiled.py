"""What the families that run in the kernels have in common."""

import contextlib
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from qtts.errors import ModelError
from qtts.families.base import Generation, Synthesizer
from qtts.files import cache
from qtts.files.gguf_file import GGUFFile
from qtts.kernels.cpu import PATH
from qtts.kernels.kv_cache import MOST_ROWS, KVCache
from qtts.kernels.memory import Floats
from qtts.kernels.team import Team, compile_kernels
from qtts.kernels.transformer import Runner
from qtts.options import LoadOptions
from qtts.speech import ModelInfo

if TYPE_CHECKING:
    from qtts.graphs.session import Session

log = logging.getLogger("qtts")


def start_team(threads: int) -> Team:
    compile_kernels(
        cache.kernel_folder(), lambda: log.warning("Compiling the kernels for this CPU. This happens once.")
    )
    return Team(threads)


def not_finite(path: Path) -> ModelError:
    return ModelError(f"{path} gave NaN or infinite values. Its weights may be damaged: convert it again.")


def finite(samples: Floats, path: Path) -> Floats:
    """A vocoder's weights are mapped, not read, so damage to them first shows in its samples."""
    if not np.isfinite(samples).all():
        raise not_finite(path)
    return samples


class Reading(Generation):
    """A stream with rows for a transformer: a prompt at first, then one for each frame."""

    unread: Floats
    cache: KVCache

    @property
    def prefilling(self) -> bool:
        return len(self.unread) > 1


Reader = TypeVar("Reader", bound=Reading)


def read_on(runner: Runner, streams: Sequence[Reader]) -> tuple[list[Reader], Floats]:
    """One pass: a row of each stream, and as much of new prompts as fits beside them.

    Gives the streams that have read all their rows, and the last output of each.
    """
    spare = MOST_ROWS - len(streams)
    parts, caches, done, last_rows = [], [], [], []
    for each in streams:
        count = min(len(each.unread), 1 + spare)
        spare -= count - 1
        parts.append(each.unread[:count])
        caches += [each.cache] * count
        each.unread = each.unread[count:]
        if not len(each.unread):
            done.append(each)
            last_rows.append(len(caches) - 1)
    return done, runner.run(np.concatenate(parts), caches)[last_rows]


class CompiledSynthesizer(Synthesizer):
    team: Team

    def describe(self, family: str, mode: str, file: GGUFFile, vocoder: "Session", options: LoadOptions) -> ModelInfo:
        sizes: Counter[str] = Counter()
        for name, tensor in file.tensors.items():
            if ".blk." in name and len(tensor.shape) == 2 and not name.startswith("tok_"):
                sizes[tensor.type.name.lower()] += tensor.size
        weight_type = "+".join(kind for kind, size in sizes.most_common() if size > 0.02 * sizes.total())
        return ModelInfo(family, mode, weight_type, PATH.name, vocoder.provider, options.kv_cache, options.threads)

    def lend(self, cores: int) -> contextlib.AbstractContextManager[None]:
        return self.team.lend(cores)

    def close(self) -> None:
        self.team.close()
