"""The names that a served model has on the hub, by which vLLM-Omni's clients ask for it."""

from pathlib import Path

from qtts.families import find_model
from qtts.models import catalogue, installed
from qtts.weights.gguf_file import GGUFFile


def hub_ids(model: str) -> set[str]:
    """In lower case, for a name or path that has been loaded."""
    place = catalogue.folder_for(model) if installed.is_name(model) else Path(model).expanduser()
    if not place.exists():  # a loaded model goes on working without its files
        return set()
    _, path = find_model(place)
    # Older files do not name their source, and nor do ONNX files, but the catalogue knows its own folders.
    entry = catalogue.lookup(path.absolute().parent.name.replace("@", ":"))
    found = {entry.repository} if entry and entry.folder.resolve() == path.parent.resolve() else set()
    if path.suffix.lower() == ".gguf":
        address = GGUFFile(path).fields.text("general.source.repo_url", "")
        found.add("/".join(address.rstrip("/").split("/")[-2:]))
    return {each.lower() for each in found if each}
