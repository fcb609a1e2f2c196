"""Graphs on disk. One is used only if it was built by this code for this very weights file."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import ModelError
from qtts.files import atomic, cache, hashes
from qtts.graphs.session import Run, Session, State
from qtts.weights.gguf_file import GGUFFile, TensorInfo, TensorType
from qtts.weights.gguf_writer import Pending, write_gguf

if TYPE_CHECKING:
    from qtts.graphs.builder import Graph


@dataclass(frozen=True)
class Recipe:
    """How to build a graph. It names its function, so that `onnx` is imported only when one has to be built."""

    module: str
    function: str  # takes a Graph and `arguments`
    streaming: bool
    prefix: str  # of the tensors that it uses
    arguments: tuple[Any, ...] = ()

    def key(self, file: GGUFFile) -> str:
        spec = importlib.util.find_spec(self.module)
        sources = [*sorted(map(str, Path(__file__).parent.glob("*.py"))), str(spec and spec.origin)]
        return hashes.of_values(self, file.real_path.name, file.header_digest(), hashes.of_code(*sources))

    def graph(self, file: GGUFFile, *, portable: bool = False) -> "Graph":
        from qtts.graphs.builder import Graph

        graph = Graph(file, streaming=self.streaming, portable=portable)
        getattr(importlib.import_module(self.module), self.function)(graph, *self.arguments)
        return graph

    def build(self, file: GGUFFile) -> bytes:
        return self.graph(file).serialise(self.key(file))

    def path_beside(self, file: GGUFFile) -> Path:
        return file.path.with_name(f"{self.function}.onnx")

    def save_beside(self, file: GGUFFile) -> None:
        atomic.write_bytes(self.path_beside(file), self.build(file))


def _as_float32(file: GGUFFile, recipe: Recipe) -> GGUFFile:
    """Graphs compute in float32, so a file that stores less gets a widened copy in the cache."""
    used = [tensor for name, tensor in file.tensors.items() if name.startswith(recipe.prefix)]
    if all(tensor.type == TensorType.F32 for tensor in used):
        return file

    def widened(tensor: TensorInfo) -> Pending:
        return Pending(TensorInfo(tensor.name, tensor.shape, TensorType.F32), lambda: [file.floats(tensor.name)])

    def write(path: Path) -> None:
        write_gguf(path, file.architecture, {}, [widened(tensor) for tensor in used])

    size = 4 * sum(tensor.size for tensor in used)
    kind = f"f32-{recipe.function}"
    path = cache.derived(file.real_path, kind, file.stamp(), write, lambda path: path.stat().st_size > size)
    if path is None:
        raise ModelError(f"{file.path} must be unpacked into the cache. Set QTTS_HOME to a writable folder with room.")
    return GGUFFile(path)


def _read_if_current(path: Path, key: str) -> bytes | None:
    try:
        with path.open("rb") as file:
            graph = file.read(1 << 28)
    except OSError:
        return None
    return graph if graph.endswith(key.encode()) else None  # the key is the last thing that is serialised


def _graph(file: GGUFFile, weights: GGUFFile, recipe: Recipe) -> bytes:
    """Read the graph from beside the model or from the cache, or else build it. `weights` is `file` as float32."""
    if not file.still_has_its_name():  # what is stored under that name is now another model's
        return recipe.build(weights)
    key = recipe.key(weights)
    if graph := _read_if_current(recipe.path_beside(file), key):
        return graph
    path = cache.derived(
        file.real_path,
        f"graph-{recipe.function}",
        (key, file.stamp()),
        lambda path: path.write_bytes(recipe.build(weights)),
        lambda path: _read_if_current(path, key) is not None,
    )
    graph = _read_if_current(path, key) if path else None
    return graph or recipe.build(weights)


def _derived_weights(file: GGUFFile, weights: GGUFFile, recipe: Recipe) -> State:
    """Map the derived weights from the cache, or else work them out in memory."""

    def pending(name: str, shape: tuple[int, ...], compute: Callable[[], NDArray[np.float32]]) -> Pending:
        return Pending(TensorInfo(name, shape, TensorType.F32), lambda: [compute()])

    def write(path: Path) -> None:
        tensors = [pending(name, *derivation) for name, derivation in recipe.graph(weights).derivations.items()]
        write_gguf(path, file.architecture, {}, tensors)

    path = None
    if file.still_has_its_name():
        key = recipe.key(weights), file.stamp()
        path = cache.derived(file.real_path, f"weights-{recipe.function}", key, write, lambda path: True)
    if path is None:
        return recipe.graph(weights).derive()
    stored = GGUFFile(path)
    return {name: stored.mapped(info).view(np.float32).reshape(info.shape) for name, info in stored.tensors.items()}


def _session(graph: bytes, weights: GGUFFile, threads: int, providers: Sequence[Any] | None) -> Session:
    # ONNX Runtime maps weights that it opens by name, but copies those that it is handed. So try the name first.
    if weights.still_has_its_name():
        try:
            session = Session(graph, weights.real_path, threads, providers)
            if weights.still_has_its_name():
                return session
        except ModelError:
            if weights.still_has_its_name():
                raise
    return Session(graph, weights.real_path, threads, providers, contents=weights.contents())


def open_graph(file: GGUFFile, recipe: Recipe, threads: int, providers: Sequence[Any] | None = None) -> Session:
    """A session with the weights of this very file, whatever has become of its name."""
    weights = _as_float32(file, recipe)
    session = _session(_graph(file, weights, recipe), weights, threads, providers)
    if session.needs_derived:
        session.use_derived(_derived_weights(file, weights, recipe))
    return session


def run_once(file: GGUFFile, recipe: Recipe, **inputs: NDArray[Any]) -> NDArray[Any]:
    """An encoder's output. It runs on one thread, because more would change the order of its sums."""
    output = Run(open_graph(file, recipe, threads=1))(**inputs)
    if not np.isfinite(output).all():
        raise ModelError(f"The encoder in {file.path} gave NaN or infinite values. Convert or download it again.")
    return output
