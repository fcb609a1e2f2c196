"""A generated Piper voice. Its samples all have one value, which tells which speaker spoke."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from support.damage import PIPER_CONFIG


def level_of(speaker):
    return (speaker + 1) / 8


def _graph(has_speakers):
    ports = {"input": TensorProto.INT64, "input_lengths": TensorProto.INT64, "scales": TensorProto.FLOAT}
    weights = {"table": np.repeat(level_of(np.arange(4, dtype=np.float32))[:, None], 4000, 1)}
    if has_speakers:
        ports["sid"] = TensorProto.INT64
    else:
        weights["sid"] = np.zeros(1, np.int64)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "sid"], ["output"])],
        "voice",
        [helper.make_tensor_value_info(name, kind, None) for name, kind in ports.items()],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def write_voice(root, voice, speakers=(), licence="CC0", language="English", **settings):
    """Laid out under `root` as the published ones are. Returns its .onnx file."""
    code, dataset, quality = voice.split("-")
    folder = root / code.partition("_")[0] / code / dataset / quality
    folder.mkdir(parents=True)
    config = PIPER_CONFIG | {
        "dataset": dataset,
        "language": {"code": code, "family": code.partition("_")[0], "name_english": language},
        "num_speakers": len(speakers) or 1,
        "speaker_id_map": {name: number for number, name in enumerate(speakers)},
    }
    (folder / f"{voice}.onnx.json").write_text(json.dumps(config | settings))
    (folder / f"{voice}.onnx").write_bytes(_graph(bool(speakers)).SerializeToString())
    if licence:
        (folder / "MODEL_CARD").write_text(f"# A card\n\n* URL: https://example.org/data\n* License: {licence}\n")
    return folder / f"{voice}.onnx"
