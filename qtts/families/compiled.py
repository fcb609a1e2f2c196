"""What the families that run in the kernels have in common."""

import contextlib
import logging
from collections import Counter
from typing import TYPE_CHECKING

from qtts.families.base import Synthesizer
from qtts.files import cache
from qtts.files.gguf_file import GGUFFile
from qtts.kernels.cpu import PATH
from qtts.kernels.team import Team, compile_kernels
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


class CompiledSynthesizer(Synthesizer):
    team: Team

    def describe(self, family: str, mode: str, file: GGUFFile, vocoder: "Session", options: LoadOptions) -> ModelInfo:
        sizes: Counter[str] = Counter()
        for name, tensor in file.tensors.items():
            if ".blk." in name and len(tensor.shape) == 2:
                sizes[tensor.type.name.lower()] += tensor.size
        weight_type = "+".join(kind for kind, size in sizes.most_common() if size > 0.02 * sizes.total())
        return ModelInfo(family, mode, weight_type, PATH.name, vocoder.provider, options.kv_cache, options.threads)

    def lend(self, cores: int) -> contextlib.AbstractContextManager[None]:
        return self.team.lend(cores)

    def close(self) -> None:
        self.team.close()
