"""Writing a model's vocoder as one ONNX file that needs nothing of qtts."""

import dataclasses
import os
from pathlib import Path

from qtts.errors import ModelError, OutputError
from qtts.families import find_model, is_model
from qtts.files import atomic, ownership
from qtts.models import catalogue
from qtts.models.locate import locate_installed
from qtts.models.model_files import local_files
from qtts.weights.gguf_file import GGUFFile

_CARRIED = "license", "license.name", "license.link", "source.url"  # of the main file's `general` keys


def _require_no_models_file(out: Path) -> None:
    """Refuse to replace a file of any model, not only the one in hand: a Piper voice is an ONNX file too."""
    real = Path(os.path.realpath(out))
    for folder in {out.parent, real.parent} if os.path.isfile(real) else ():  # noqa: PTH113
        for main in filter(is_model, [*folder.glob("*.gguf"), real]):
            if any(ownership.is_same_file(out, file) for file in local_files(main).values()):
                raise OutputError(f"Cannot write {out}: it is a file of the model {main.name}. Choose another name.")


def _terms(model: str, main: Path) -> dict[str, str]:
    keys, entry = GGUFFile(main).fields.under("general"), catalogue.lookup(model)
    stated = {key.replace(".", "_"): keys.text(key) for key in _CARRIED if key in keys}
    return {"license": entry.licence if entry else "unknown"} | stated


def export_vocoder(model: str, out: Path, *, streaming: bool = False) -> None:
    """Write the file. With `streaming`, the vocoder's state enters and leaves with each chunk of frames."""
    if out.suffix.lower() != ".onnx":
        raise OutputError(f"Cannot write {out}: a vocoder is exported as ONNX. Give a name that ends in .onnx.")
    family, main = find_model(locate_installed(model))
    if family.vocoder_graph is None:
        raise ModelError(f"{model} is ONNX already, with its vocoder inside. Use {main} as it is.")
    vocoder = family.vocoder_graph(main)
    ownership.require_distinct([out], [main, vocoder.file.path, vocoder.recipe.path_beside(vocoder.file)])
    _require_no_models_file(out)
    metadata = {
        "family": family.name,
        "input": vocoder.input,
        "sample_rate": vocoder.sample_rate,
        "frame_samples": vocoder.frame_samples,
        **vocoder.metadata,
        **_terms(model, main),
    }
    with atomic.replacing(out) as partial:
        graph = dataclasses.replace(vocoder.recipe, streaming=streaming).graph(vocoder.file, portable=True)
        partial.write_bytes(graph.standalone({key: str(value) for key, value in metadata.items()}))
