"""Which model the command uses when none is named. The library never substitutes."""

import logging

from qtts import catalogue
from qtts.errors import DownloadError, MissingExtraError
from qtts.files.hub import HubRefusal

log = logging.getLogger("qtts")


def default_model() -> str:
    """The first that is installed, or else the first of the first family that the hub will give."""
    for name in catalogue.installed():
        return name
    firsts: dict[str, str] = {}
    for entry in catalogue.entries().values():
        firsts.setdefault(entry.family, entry.name)
    default = catalogue.default_name()
    for name in firsts.values():
        try:
            catalogue.locate(name)
        except (HubRefusal, MissingExtraError) as error:  # not a lost connection: that download should resume
            log.warning("Cannot get %s. %s", name, error)
            continue
        if name != default:
            log.warning("Using %s instead of %s. `qtts pull %s` tries that again.", name, default, default)
        return name
    raise DownloadError("No model is installed, and none could be fetched. Fix a cause above, or give one with -m.")
