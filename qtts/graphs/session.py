"""Running ONNX graphs, and carrying their state from one chunk to the next."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from qtts.errors import ModelError, OptionError, one_line

STATE, NEXT = "state_", "next_"  # the output `next_7` is the following call's input `state_7`
DERIVED = "derived."  # starts the name of an input that holds weights
KEY = "qtts.key"
State = Mapping[str, NDArray[Any]]


class Session:
    """A graph, loaded. It may read weights from the folder of `origin`, and nowhere else.

    Given `contents`, it opens no file, and takes those bytes for the file that the graph knows by `origin`'s name.
    """

    def __init__(
        self,
        graph: bytes,
        origin: Path,
        threads: int,
        providers: Sequence[Any] | None = None,
        *,
        contents: memoryview | None = None,
        options: onnxruntime.SessionOptions | None = None,
    ) -> None:
        self.origin = origin
        available = onnxruntime.get_available_providers()
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]  # or a pair of a name and its options
            if name not in available:
                raise OptionError(f"This ONNX Runtime has no provider {provider!r}. Use: {', '.join(available)}.")
        options = options or onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # it plans a buffer for each chunk length that it sees
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if contents is None:
            folder = str(origin.resolve().parent)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        else:
            options.add_external_initializers_from_files_in_memory([origin.name], [contents], [len(contents)])
        try:
            self.runtime = onnxruntime.InferenceSession(
                graph, options, providers=list(providers or ["CPUExecutionProvider"]), enable_fallback=False
            )
        except Exception as error:  # its errors share no base class
            raise ModelError(
                f"ONNX Runtime cannot load {origin}: {one_line(error)}. Convert or pull it again."
            ) from error
        self.provider = str(self.runtime.get_providers()[0])
        self.initial_state: State = {
            port.name: np.zeros(port.shape, np.int64 if "int64" in port.type else np.float32)
            for port in self.runtime.get_inputs()
            if port.name.startswith(STATE)
        }
        self.needs_derived = any(port.name.startswith(DERIVED) for port in self.runtime.get_inputs())
        self._derived: State = {}
        self._outputs = [port.name for port in self.runtime.get_outputs()]

    def close(self) -> None:
        """Let go of the weights' files, whoever may still hold this session."""
        del self.runtime

    def use_derived(self, weights: State) -> None:
        """Give every run these weights, by the names that `Graph.derived` was given."""
        self._derived = {DERIVED + name: array for name, array in weights.items()}

    def run(self, inputs: State, options: onnxruntime.RunOptions | None = None) -> dict[str, NDArray[Any]]:
        try:
            outputs = self.runtime.run(self._outputs, {**self._derived, **inputs}, options)
            return dict(zip(self._outputs, outputs, strict=True))
        except Exception as error:
            raise ModelError(
                f"The graph of {self.origin} failed: {one_line(error)}. Convert or pull it again."
            ) from error


class Run:
    """One stream's way through a graph. States are never changed in place, so streams can share a starting one."""

    def __init__(self, session: Session, state: State | None = None) -> None:
        self._session = session
        self.state = session.initial_state if state is None else state
        self._options = onnxruntime.RunOptions()

    def __call__(self, **inputs: NDArray[Any]) -> NDArray[Any]:
        """Run the graph, and return its first output that is not state."""
        return next(iter(self.outputs(**inputs).values()))

    def outputs(self, **inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Run the graph, keep its new state, and return its other outputs."""
        outputs = self._session.run({**self.state, **inputs}, self._options)
        self.state = {name: outputs.pop(NEXT + name.removeprefix(STATE)) for name in self.state}
        return outputs

    def abort(self) -> None:
        """Make a call on another thread fail at its next node."""
        self._options.terminate = True
