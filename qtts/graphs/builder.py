"""A small builder of ONNX graphs whose weights stay in a float32 GGUF file."""

import itertools
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from qtts.graphs.session import DERIVED, KEY, NEXT, STATE
from qtts.weights.gguf_file import GGUFFile

END = 1 << 62
PORTABLE_OPSET = 17  # the first with LayerNormalization, and the qts engine's


class Graph:
    """Values are names. With `streaming`, what layers remember enters and leaves as state; otherwise it is zeros.

    A `portable` graph is for other runtimes: it has plain layers, and none of the rearranging that suits ONNX Runtime.
    """

    def __init__(self, file: GGUFFile, *, streaming: bool, portable: bool = False) -> None:
        self.file, self.streaming, self.portable = file, streaming, portable
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._domains = {""}
        self._numbers = itertools.count()
        self.derivations: dict[str, tuple[tuple[int, ...], Callable[[], NDArray[np.float32]]]] = {}

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input that is not a name becomes a constant: int64 if whole, else float32."""
        name = f"{kind}_{next(self._numbers)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self._nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        self._domains.add(self._nodes[-1].domain)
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
        place = {"location": file.real_path.name, "offset": info.offset, "length": info.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._constants[label] = tensor
        return label

    def matrix(self, name: str, shape: tuple[int, ...]) -> str:
        """A tensor of this shape, with all its dimensions after the first as one."""
        self.weight(name, *shape)
        self._constants[name].dims[1:] = [math.prod(shape[1:])]
        return name

    def derived(self, name: str, shape: tuple[int, ...], compute: Callable[[], NDArray[np.float32]]) -> str:
        """Weights that are worked out from the file's. They are an input, which ONNX Runtime reads where it lies.

        `compute` must not refer to this graph. That cycle would keep the file open, and Windows cannot move it then.
        """
        self.derivations[name] = shape, compute
        return DERIVED + name

    def derive(self) -> dict[str, NDArray[np.float32]]:
        """Work out all the derived weights in memory."""
        return {name: np.ascontiguousarray(compute()) for name, (_, compute) in self.derivations.items()}

    def length(self, x: str) -> str:
        """The size of the first dimension, as a scalar."""
        return self.op("Squeeze", self.op("Shape", x, start=0, end=1))

    def input(self, name: str, shape: list[int | str], kind: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str, shape: list[int | str], kind: int = TensorProto.FLOAT) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def codes(self, books: int) -> str:
        """Add a vocoder's input of codes, and return it as int32 [frames, books]."""
        if not self.portable:
            return self.input("codes", ["frames", books], TensorProto.INT32)
        batch = self.input("audio_codes", [1, "frames", books], TensorProto.INT64)
        return self.op("Cast", self.op("Squeeze", batch, [0]), to=TensorProto.INT32)

    def latents(self, width: int) -> str:
        """Add a vocoder's input of latents, and return it as [frames, width]."""
        if not self.portable:
            return self.input("latents", ["frames", width])
        return self.op("Squeeze", self.input("latents", [1, "frames", width]), [0])

    def samples(self, x: str) -> None:
        """Make this a vocoder's first output."""
        if self.portable:
            self.output("audio_values", self.op("Unsqueeze", x, [0]), [1, "samples"])
        else:
            self.output("samples", x, ["samples"])
        self._outputs.insert(0, self._outputs.pop())

    def slice(self, x: str, start: Any, stop: Any, axis: int, step: int = 1) -> str:
        bounds = [bound if isinstance(bound, str) else [bound] for bound in (start, stop)]
        return self.op("Slice", x, *bounds, [axis], [step])

    def _state_label(self, name: str) -> str:
        """Our own graphs number their states, since one that measures may build a layer twice."""
        return name.partition(".")[2].replace(".", "_") if self.portable else str(next(self._numbers))

    def with_past(self, x: str, name: str, shape: list[int], axis: int) -> str:
        """`x` after the `shape[axis]` steps that came before it, which are zeros at the start. `name` is a layer's."""
        steps = shape[axis]
        if steps == 0:
            return x
        if not self.streaming:
            return self.op("Pad", x, [steps if side == axis else 0 for side in range(2 * len(shape))])
        label = self._state_label(name)
        joined = self.op("Concat", self.input(STATE + label, [*shape]), x, axis=axis)
        self.output(NEXT + label, self.slice(joined, -steps, END, axis), [*shape])
        return joined

    def positions(self, count: str) -> str:
        """The numbers of this call's steps, counted from the start of the stream. `count` is a scalar."""
        if not self.streaming:
            return self.op("Range", 0, count, 1)
        label = self._state_label("transformer.position")
        first = self.input(STATE + label, [], TensorProto.INT64)
        following = self.op("Add", first, count)
        self.output(NEXT + label, following, [], TensorProto.INT64)
        return self.op("Range", first, following, 1)

    def scan(self, x: str, shape: list[int], body: Callable[[str], str]) -> str:
        """Stacks what `body` makes of each of `x`'s items, which have this shape. Its state passes between them."""
        if not self.streaming:
            raise ValueError("Only a streaming graph has state to pass between the items of a scan.")
        name = f"Scan_{next(self._numbers)}"
        outer = self._nodes, self._inputs, self._outputs
        self._nodes, self._inputs, self._outputs = [], [], []
        result = body(f"{name}_item")
        nodes, states, next_states = self._nodes, self._inputs, self._outputs
        self._nodes, self._inputs, self._outputs = outer
        # A body's names must differ from the graph's, so the state goes by others inside it.
        inner = {port.name: f"{name}_{port.name}" for port in states + next_states}
        for node in nodes:
            node.input[:] = [inner.get(value, value) for value in node.input]
            node.output[:] = [inner.get(value, value) for value in node.output]
        inputs = [helper.make_value_info(inner[port.name], port.type) for port in states]
        outputs = [helper.make_value_info(inner[port.name], port.type) for port in next_states]
        inputs.append(helper.make_tensor_value_info(f"{name}_item", TensorProto.FLOAT, shape))
        outputs.append(helper.make_tensor_value_info(result, TensorProto.FLOAT, None))
        graph = helper.make_graph(nodes, name, inputs, outputs)
        given, made = [port.name for port in states], [port.name for port in next_states]
        self._nodes.append(helper.make_node("Scan", [*given, x], [*made, name], name, body=graph, num_scan_inputs=1))
        self._inputs += states
        self._outputs += next_states
        return name

    def serialise(self, key: str) -> bytes:
        inputs = self._inputs + [
            helper.make_tensor_value_info(DERIVED + name, TensorProto.FLOAT, shape)
            for name, (shape, _) in self.derivations.items()
        ]
        graph = helper.make_graph(self._nodes, "qtts", inputs, self._outputs, list(self._constants.values()))
        opsets = [helper.make_opsetid(domain, 1 if domain else 20) for domain in sorted(self._domains)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9, producer_name="qtts")
        helper.set_model_props(model, {KEY: key})
        return bytes(model.SerializeToString())

    def standalone(self, metadata: Mapping[str, str]) -> bytes:
        """A portable graph with its weights inside it, as float32, and its states listed in its metadata."""
        graph = helper.make_graph(self._nodes, "vocoder", self._inputs, self._outputs, list(self._constants.values()))
        opsets = [helper.make_opsetid("", PORTABLE_OPSET)]
        model = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="qtts")
        for tensor in model.graph.initializer:
            if tensor.data_location == TensorProto.EXTERNAL:
                tensor.raw_data = self.file.floats(tensor.name).tobytes()
                tensor.ClearField("data_location")
                tensor.ClearField("external_data")
        states = [
            {
                "input": port.name,
                "output": NEXT + port.name.removeprefix(STATE),
                "shape": [size.dim_value for size in port.type.tensor_type.shape.dim],
                "dtype": helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type).name,
            }
            for port in self._inputs
            if port.name.startswith(STATE)
        ]
        helper.set_model_props(model, {**metadata, "states": json.dumps(states)})
        return bytes(model.SerializeToString())
