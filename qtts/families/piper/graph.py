"""A voice's graph as we run it. Rewriting and optimising it is most of a start, so the result is cached.

The cached file holds the weights, which ONNX Runtime maps, then the graph, then the graph's length and CRC.
"""

import contextlib
import os
import platform
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from qtts.errors import ModelError
from qtts.files import cache, hashes
from qtts.files.sniff import unreadable
from qtts.graphs.session import Session

NOISE, NOISE_VALUES = "qtts_noise", (1 << 18) - 5  # a prime, so that no two channels repeat each other
DURATIONS = "qtts_durations"  # an output, if the graph has them: the steps that each phoneme id lasts
_KIND = "piper-graph"
_UNNAMED = f"{_KIND}.{hashes.of_values()}"  # stands for the file's own name, which is as long but comes after writing
_TRAILER = struct.Struct("<II")
_ALIGNMENT = 64
_INLINE_BYTES = 1024  # shape inference reads small tensors, and only from the graph itself


def _with_noise_input(path: Path, *, self_contained: bool = False) -> bytes:
    """Piper draws its noise inside the graph. Feeding it from outside makes a seed mean something."""
    import onnx
    from google.protobuf.message import DecodeError
    from onnx import TensorProto, helper, numpy_helper

    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except (DecodeError, OSError) as error:
        raise unreadable(path, "ONNX", error) from error
    graph, nodes = model.graph, []
    if self_contained and any(tensor.external_data for tensor in graph.initializer):
        raise ModelError(f"{path} has weights in other files, whose changes a cache would miss.")
    graph.input.append(helper.make_tensor_value_info(NOISE, TensorProto.FLOAT, [NOISE_VALUES]))
    for name, value in (("zero", 0), ("back", -1), ("values", NOISE_VALUES)):
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.int64), f"qtts_{name}"))
    for number, node in enumerate(graph.node):
        if node.op_type != "RandomNormalLike" or len(node.input) != 1:
            nodes.append(node)
            continue
        size, shape, counted, wrapped, drawn = (f"qtts_{number}_{part}" for part in range(5))
        nodes += [
            helper.make_node("Size", node.input, [size]),
            helper.make_node("Shape", node.input, [shape]),
            helper.make_node("Range", [size, "qtts_zero", "qtts_back"], [counted]),
            helper.make_node("Mod", [counted, "qtts_values"], [wrapped]),
            helper.make_node("Gather", [NOISE, wrapped], [drawn]),
            helper.make_node("Reshape", [drawn, shape], node.output),
        ]
    rounded = [node for node in nodes if node.op_type == "Ceil"]
    if len(rounded) == 1:  # VITS rounds nothing else up
        nodes.append(helper.make_node("Cast", rounded[0].output, [DURATIONS], to=TensorProto.DOUBLE))
        graph.output.append(helper.make_tensor_value_info(DURATIONS, TensorProto.DOUBLE, None))
    graph.ClearField("node")
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _write(voice: Path, target: Path) -> None:
    import onnx
    from onnx.external_data_helper import set_external_data

    options = onnxruntime.SessionOptions()
    # The levels above this one lay weights out for one CPU, and a cache may be shared by several.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    Session(_with_noise_input(voice, self_contained=True), voice, 1, options=options)
    model = onnx.load_model_from_string(target.read_bytes())
    with target.open("wb") as file:
        for tensor in model.graph.initializer:
            if len(weights := tensor.raw_data) > _INLINE_BYTES:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                set_external_data(tensor, _UNNAMED, file.tell(), len(weights))
                tensor.ClearField("raw_data")
                file.write(weights)
        graph = model.SerializeToString()
        file.write(graph + _TRAILER.pack(len(graph), zlib.crc32(graph)))


def _read(stored: Path) -> bytes:
    """The graph, or nothing if it is damaged: the cache checks only samples of so large a file."""
    with stored.open("rb") as file:
        end = file.seek(-_TRAILER.size, os.SEEK_END)
        length, crc = _TRAILER.unpack(file.read())
        file.seek(end - length)
        graph = file.read(length)
    return graph.replace(_UNNAMED.encode(), stored.name.encode()) if zlib.crc32(graph) == crc else b""


def _from_cache(voice: Path, threads: int) -> Session | None:
    key = hashes.of_code(__file__), onnxruntime.__version__, platform.machine()
    stored = cache.derived(voice, _KIND, key, lambda path: _write(voice, path), lambda path: bool(_read(path)))
    if stored is None:
        return None
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = Session(_read(stored), stored, threads, options=options)
    session.origin = voice  # for its errors
    return session


def open_voice(voice: Path, threads: int, providers: Sequence[Any] | None) -> Session:
    """A session that takes `NOISE`. What is cached was optimised for the CPU, so other providers start afresh."""
    if all(provider == "CPUExecutionProvider" for provider in providers or ()):
        with contextlib.suppress(ModelError, OSError):  # if the fault is the voice's own, it comes again below
            if session := _from_cache(voice, threads):
                return session
    return Session(_with_noise_input(voice), voice, threads, providers)
