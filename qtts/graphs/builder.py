"""A small builder of ONNX graphs whose weights stay in a float32 GGUF file."""

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from qtts.files.gguf_file import GGUFFile
from qtts.graphs.session import KEY, NEXT, STATE

END = 1 << 62


class Graph:
    """Values are names. With `streaming`, what layers remember enters and leaves as state; otherwise it is zeros."""

    def __init__(self, file: GGUFFile, *, streaming: bool) -> None:
        self.file, self.streaming = file, streaming
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._numbers = itertools.count()

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input that is not a name becomes a constant: int64 if whole, else float32."""
        name = f"{kind}_{next(self._numbers)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self._nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        name = f"constant_{next(self._numbers)}"
        self._constants[name] = numpy_helper.from_array(array, name)
        return name

    def weight(self, name: str, *shape: int, file: GGUFFile | None = None, kind: int = TensorProto.FLOAT) -> str:
        """A tensor of the graph's file, or of another in its folder. `shape` may add dimensions of 1."""
        file, label = (file, f"other.{name}") if file else (self.file, name)
        info = file.info(name, shape)
        tensor = TensorProto(name=label, data_type=kind, dims=shape, data_location=TensorProto.EXTERNAL)
        for key, value in {
            "location": file.real_path.name,
            "offset": info.offset,
            "length": info.nbytes,
        }.items():
            tensor.external_data.add(key=key, value=str(value))
        self._constants[label] = tensor
        return label

    def input(self, name: str, shape: list[int | str], kind: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str, shape: list[int | str], kind: int = TensorProto.FLOAT) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def slice(self, x: str, start: Any, stop: Any, axis: int, step: int = 1) -> str:
        bounds = [bound if isinstance(bound, str) else [bound] for bound in (start, stop)]
        return self.op("Slice", x, *bounds, [axis], [step])

    def with_past(self, x: str, shape: list[int], axis: int) -> str:
        """`x` after the `shape[axis]` steps that came before it, which are zeros at the start."""
        steps = shape[axis]
        if steps == 0:
            return x
        if not self.streaming:
            return self.op("Pad", x, [steps, 0], "", [axis])
        number = next(self._numbers)
        joined = self.op("Concat", self.input(f"{STATE}{number}", [*shape]), x, axis=axis)
        self.output(f"{NEXT}{number}", self.slice(joined, -steps, END, axis), [*shape])
        return joined

    def positions(self, count: str) -> str:
        """The numbers of this call's steps, counted from the start of the stream. `count` is a scalar."""
        if not self.streaming:
            return self.op("Range", 0, count, 1)
        number = next(self._numbers)
        first = self.input(f"{STATE}{number}", [], TensorProto.INT64)
        following = self.op("Add", first, count)
        self.output(f"{NEXT}{number}", following, [], TensorProto.INT64)
        return self.op("Range", first, following, 1)

    def serialise(self, key: str) -> bytes:
        graph = helper.make_graph(self._nodes, "qtts", self._inputs, self._outputs, list(self._constants.values()))
        domains = sorted({node.domain for node in self._nodes})
        opsets = [helper.make_opsetid(domain, 1 if domain else 20) for domain in domains]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9, producer_name="qtts")
        helper.set_model_props(model, {KEY: key})
        return bytes(model.SerializeToString())
