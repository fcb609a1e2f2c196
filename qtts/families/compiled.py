"""What the families that run in the kernels have in common: loading, prefill in a batch, and prefix caching."""

import contextlib
import logging
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

import numpy as np

from qtts.families import tuning
from qtts.families.base import Generation, PreparedVoice, Settings, StageClock, Synthesizer, Watch
from qtts.files import cache
from qtts.graphs.session import Session
from qtts.kernels.cpu import PATH
from qtts.kernels.kv_cache import KV_FORMATS, MOST_ROWS, KVCache
from qtts.kernels.memory import Floats
from qtts.kernels.team import Team, compile_kernels
from qtts.kernels.transformer import Runner
from qtts.options import LoadOptions
from qtts.speech import ModelInfo
from qtts.weights.gguf_file import GGUFFile
from qtts.weights.tiles import Weights, load_weights

log = logging.getLogger("qtts")
ModelWeights = TypeVar("ModelWeights")
Vocoder = TypeVar("Vocoder")
_KEPT_PREFIXES, _LONGEST_PREFIX = 4, 160  # a position of Qwen3-TTS takes 115 kB


def _compile() -> None:
    compile_kernels(
        cache.kernel_folder(), lambda: log.warning("Compiling the kernels for this CPU. This happens once.")
    )


def tuned_kernels(*, again: bool = False) -> tuning.Choice:
    _compile()
    return tuning.chosen(cache.kernel_folder(), again=again)


def start_team(threads: int) -> Team:
    choice = tuned_kernels()
    team = Team(threads)
    team.tune(choice.tuning)
    return team


class FrameModel(Protocol):
    """The forward pass in a family's `model.py`."""

    def step(self, generations: Sequence[Any], clock: StageClock) -> None: ...


class CompiledSynthesizer(Synthesizer[PreparedVoice, Settings]):
    team: Team
    model: FrameModel

    def _load(
        self,
        file: GGUFFile,
        options: LoadOptions,
        read_weights: Callable[[Weights], ModelWeights],
        open_vocoder: Callable[[], Vocoder],
        watch: Watch | None,
    ) -> tuple[ModelWeights, Vocoder]:
        """Load the weights and start the team. The vocoder loads meanwhile, since ONNX Runtime lets go of the GIL."""
        with ThreadPoolExecutor(1) as pool:
            vocoder = pool.submit(open_vocoder)
            weights = load_weights(file, read_weights, KV_FORMATS[options.kv_cache], watch)
            _compile()
            opened = vocoder.result()
        self.team = start_team(options.threads)  # last: it may time the kernels, which needs every core
        return weights, opened

    def step(self, generations: Sequence[Any], clock: StageClock) -> None:
        with self.team.awake():
            self.model.step(generations, clock)

    def lend(self, cores: int) -> contextlib.AbstractContextManager[None]:
        return self.team.lend(cores)

    def close(self) -> None:
        self.team.close()


def model_info(
    family: str, mode: str, file: GGUFFile, vocoder: Session, options: LoadOptions, *, int8_vocoder: bool = False
) -> ModelInfo:
    sizes: Counter[str] = Counter()
    for name, tensor in file.tensors.items():
        if ".blk." in name and len(tensor.shape) == 2 and not name.startswith("tok_"):
            sizes[tensor.type.name.lower()] += tensor.size
    weight_type = "+".join(kind for kind, size in sizes.most_common() if size > 0.02 * sizes.total())
    if int8_vocoder:
        weight_type += ", int8 vocoder"
    return ModelInfo(family, mode, weight_type, PATH.name, vocoder.provider, options.kv_cache, options.threads)


class PromptedGeneration(Generation):
    """A generation whose backbone reads a prompt at first, and then one row for each frame."""

    inputs: Floats  # [rows, width], not yet read
    cache: KVCache
    prefix: Floats | None = None  # the rows that start every prompt of its voice, until they are in a `PrefixCache`

    @property
    def prefilling(self) -> bool:
        return len(self.inputs) > 1


Prompted = TypeVar("Prompted", bound=PromptedGeneration)


def run_backbone(runner: Runner, generations: Sequence[Prompted]) -> tuple[list[Prompted], Floats]:
    """Run one pass, with a row of each generation and as much of new prompts as fits beside them.

    Return those that have now read all their inputs, and the last hidden state of each.
    """
    spare_rows = MOST_ROWS - len(generations)
    rows, caches, ready, last_rows = [], [], [], []
    for each in generations:
        count = min(len(each.inputs), 1 + spare_rows)
        spare_rows -= count - 1
        rows.append(each.inputs[:count])
        caches += [each.cache] * count
        each.inputs = each.inputs[count:]
        if not len(each.inputs):
            ready.append(each)
            last_rows.append(len(caches) - 1)
    return ready, runner.run(np.concatenate(rows), caches)[last_rows]


class PrefixCache:
    """Keeps the keys and values of the rows that start every prompt of a voice. They are a third of a clone's."""

    def __init__(self) -> None:
        self._caches: OrderedDict[bytes, KVCache] = OrderedDict()  # by their rows, the latest last

    def restore(self, generations: Sequence[PromptedGeneration]) -> None:
        """Move each generation past its prefix, if that has been read before."""
        for each in generations:
            if each.prefix is not None and (key := each.prefix.tobytes()) in self._caches:
                self._caches.move_to_end(key)
                each.inputs = each.inputs[len(each.prefix) - each.cache.length :]
                each.cache, each.prefix = self._caches[key].copy(), None

    def store(self, generations: Sequence[PromptedGeneration]) -> None:
        """Keep the prefix of each generation that has just read it."""
        for each in generations:
            if each.prefix is not None and each.cache.length >= len(each.prefix):
                if len(each.prefix) <= _LONGEST_PREFIX:
                    self._caches[each.prefix.tobytes()] = each.cache.copy(len(each.prefix))
                each.prefix = None
        while len(self._caches) > _KEPT_PREFIXES:
            self._caches.popitem(last=False)
