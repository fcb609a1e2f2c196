"""Which model to download when none is named or installed: the best that does what is asked, and reads aloud here."""

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from qtts.errors import DownloadError, MissingExtraError, ModelError, OptionError
from qtts.files.hub import HubRefusal
from qtts.languages import AUTO
from qtts.machine import BESIDES_WEIGHTS, memory_capacity
from qtts.models import catalogue, installed
from qtts.models.catalogue import CatalogueEntry
from qtts.models.costs import COSTS, Cost, Machine, bytes_per_weight
from qtts.models.locate import locate
from qtts.models.preview import honours
from qtts.options import COMMON_OPTIONS, flag_for

log = logging.getLogger("qtts")
_MEMORY_SHARE = 0.85  # the rest is for the system
_ALIKE = 0.9  # a model of this share of another's size costs about the same


def suitable(entries: Sequence[CatalogueEntry], options: Mapping[str, Any], wanted: str) -> list[CatalogueEntry]:
    """The entries that honour the options. With no voice asked for, a collection adds one for the language."""
    found = [entry for entry in entries if honours(entry, options)]
    if "voice" not in options and (name := catalogue.piper_name_for(options.get("language", AUTO))):
        voice = installed.find_entry(name)
        same = next((entry for entry in found if entry.entry == voice.entry), voice)
        if honours(voice, {key: value for key, value in options.items() if key != "language"}):
            place = next((at for at, entry in enumerate(found) if entry.family == voice.family), len(found))
            found.insert(place, same)
    if not found:
        flags = [flag_for(key) for key in options if key not in COMMON_OPTIONS]
        flags += [f"--language {options['language']}"] if "language" in options else []
        raise OptionError(f"No {wanted} in the catalogue takes {' with '.join(flags)}. See `qtts models`.")
    return found


def _memory(entry: CatalogueEntry) -> float:
    return entry.fixed_bytes + entry.parameters * bytes_per_weight(entry.quant) + BESIDES_WEIGHTS


def _cost(entry: CatalogueEntry) -> Cost | None:
    """The stated cost of the family's next model in size. None for a family that is quick everywhere."""
    entries = catalogue.entries()
    relatives = [name for name in COSTS if entries[name].family == entry.family]  # the lightest first
    large_enough = (name for name in relatives if entries[name].parameters > _ALIKE * entry.parameters)
    return COSTS[next(large_enough, relatives[-1])] if relatives else None


class _Fit:
    """What speaks against a model on this machine."""

    @functools.cached_property
    def _machine(self) -> Machine:
        from qtts.models.probe import measure_machine

        return measure_machine()

    def too_large(self, entry: CatalogueEntry) -> str | None:
        needed, capacity = _memory(entry), memory_capacity()
        if needed <= _MEMORY_SHARE * capacity or not entry.parameters:
            return None
        return f"{entry.name} needs about {needed / 1e9:.1f} GB of memory, and this machine has {capacity / 1e9:.1f} GB"

    def too_slow(self, entry: CatalogueEntry) -> str | None:
        if (cost := _cost(entry)) is None or self._machine.reads_aloud(cost, entry.quant):
            return None
        rtf = max(self._machine.rtf(cost, entry.quant), self._machine.batch_rtf(cost))
        return f"{entry.name} would not keep up here (about {rtf:.1f} s for each second of speech)"


def _reason(entry: CatalogueEntry, best: CatalogueEntry, refused: list[CatalogueEntry], fit: _Fit) -> str:
    if slow := fit.too_slow(entry):
        return f"as nothing quicker will do. Expect waits between sentences: {slow}."
    if entry == best:
        return "the best that suits the options and can read aloud here. `qtts models` lists the others."
    if not refused:
        against = fit.too_large(best) or fit.too_slow(best)
        return (
            f"since {against}. `qtts pull {best.name}` gets that one all the same, and `qtts models` lists the others."
        )
    return f"instead of {refused[0].name}. `qtts pull {refused[0].name}` tries that again."


def fetch_best(entries: Sequence[CatalogueEntry], wanted: str) -> str:
    """Install the first entry that runs well here, and name it. A family that the hub refuses gives way."""
    fit = _Fit()
    loadable = [entry for entry in entries if not fit.too_large(entry)]
    if not loadable:
        smallest = min(entries, key=_memory)
        raise ModelError(f"{fit.too_large(smallest)}. Try: qtts pull {smallest.name} --quant q4_0")
    quick = [entry for entry in loadable if not fit.too_slow(entry)]
    slow = sorted((entry for entry in loadable if entry not in quick), key=lambda entry: entry.parameters)
    refused: list[CatalogueEntry] = []
    for entry in quick + slow:
        if any(each.family == entry.family for each in refused):
            continue
        log.info("Choosing %s, %s", entry.name, _reason(entry, entries[0], refused, fit))
        try:
            locate(entry.name)
        except HubRefusal as error:  # not a lost connection: that download should resume
            log.warning("The hub refused %s (%s).", entry.name, error.reason)
        except MissingExtraError as error:
            if len(entries) == 1:
                raise
            log.warning("%s", error)
        else:
            return entry.name
        refused.append(entry)
    raise DownloadError(
        f"No {wanted} is installed, and none could be fetched. Fix a cause above, or give one with -m. "
        "With no network, install one that you have with: qtts pull FOLDER --as NAME"
    )
