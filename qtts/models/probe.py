"""How fast this machine is, found in about a second with no model and no compiled kernel."""

import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from qtts.graphs.session import Session
from qtts.machine import memory_capacity, usable_cores
from qtts.models.costs import Machine

SQUARE = 512
_READ_BYTES = 256 << 20  # which no cache holds
_SECONDS = 0.3  # for each of the two rates


def multiplying() -> Callable[[], object]:
    """A float32 product of the kind that ONNX Runtime runs best, on one core."""
    square = np.ones((SQUARE, SQUARE), np.float32)
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, square.shape)] for name in "xy"]
    nodes, weights = [helper.make_node("MatMul", ["x", "w"], ["y"])], [numpy_helper.from_array(square, "w")]
    graph = helper.make_graph(nodes, "probe", ports[0], ports[1], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return functools.partial(Session(model.SerializeToString(), Path("probe"), 1).run, {"x": square})


def _best_seconds(work: Callable[[], object]) -> float:
    """The shortest of several timings, since the choice of a model outlasts whatever else is running now."""
    times: list[float] = []
    while sum(times) < _SECONDS or len(times) < 2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _bytes_per_second(threads: int) -> float:
    size = min(_READ_BYTES, memory_capacity() // 8) // threads
    parts = [np.ones(size, np.uint8) for _ in range(threads)]
    with ThreadPoolExecutor(threads) as pool:  # numpy lets go of the GIL
        return size * threads / _best_seconds(lambda: list(pool.map(np.max, parts)))


def measure_machine() -> Machine:
    """While one stream speaks, half of the cores read weights and the rest decode."""
    cores = usable_cores()
    return Machine(cores, _bytes_per_second(cores - cores // 2) / 1e9, SQUARE**3 / _best_seconds(multiplying()) / 1e9)
