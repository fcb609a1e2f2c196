"""Models with seeded random weights, for tests and benchmarks. They do a real model's work, and make only noise.

Each family has a module here with `NAMES`, the catalogue names that it can stand in for, and
`write_stand_in(name, folder)`, which writes a full-size checkpoint that never stops talking, and gives
the name of its entry file if it has one.
"""

import importlib
import logging
from pathlib import Path

from filelock import FileLock

from qtts.errors import ModelError, OptionError
from qtts.families import families
from qtts.files import atomic, cache, hashes, ownership
from qtts.files.hub import Source
from qtts.machine import cache_folder
from qtts.options import ConvertOptions, check_quant

log = logging.getLogger("qtts")
_FAMILIES = ("qwen3", "pocket", "kyutai")


def _family_of(name: str) -> str:
    known = {each: family for family in _FAMILIES for each in importlib.import_module(f"{__name__}.{family}").NAMES}
    if name not in known:
        raise OptionError(f"There are no generated weights for {name!r}. Use one of: {', '.join(known)}.")
    return known[name]


def convert_checkpoint(family: str, checkpoint: Path, folder: Path, quant: str, entry: str | None = None) -> None:
    conversion = families()[family].plan_conversion(Source(checkpoint), quant, entry)
    if conversion is None:
        raise ModelError(f"{checkpoint} is not a {family} checkpoint. Delete it, so that it is generated again.")
    atomic.require_room(folder, conversion.size, "Converting")
    atomic.make_folder(folder)
    conversion.write(folder, lambda values: None)


def generated_model(name: str, quant: str, vocoder: str | None = None, vocoder_snr: float | None = None) -> Path:
    """The folder of a converted full-size model shaped like this one of the catalogue, made on first use."""
    from qtts.models.convert import add_int8_vocoder, check_family

    family = _family_of(name)
    options = ConvertOptions(quant, vocoder=vocoder, vocoder_snr=vocoder_snr)
    check_family(families()[family], options)
    quant, int8_snr = check_quant(quant), options.int8_snr
    home = cache_folder() / "generated" / (f"{name}-{quant}" + ("" if int8_snr is None else f"-int8-{int8_snr:g}"))
    folder = home / hashes.of_code(*sorted(map(str, Path(__file__).parent.glob(f"{family}*.py"))))
    atomic.make_folder(home)
    with FileLock(home / "lock"):
        if not folder.is_dir():
            log.warning("Generating random weights shaped like %s in %s. This happens once.", name, home)
            for outdated in filter(Path.is_dir, home.iterdir()):
                ownership.discard(outdated)
            checkpoint, converted = home / "checkpoint", home / "converted"
            try:
                entry = importlib.import_module(f"{__name__}.{family}").write_stand_in(name, checkpoint)
                convert_checkpoint(family, checkpoint, converted, quant, entry)
                add_int8_vocoder(converted, int8_snr)
                converted.rename(folder)
            finally:
                ownership.discard(checkpoint)
                ownership.discard(converted)
                cache.prune()
    return folder
