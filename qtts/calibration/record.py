"""The keys in which a model file says how its small weights were rounded."""

from collections.abc import Mapping
from typing import Any

from qtts.weights.gguf_file import FORMAT_KEY, GGUFFile
from qtts.weights.rounding import GRIDS

Figures = Mapping[str, float]  # by the names that `qtts verify --json` uses
CALIBRATED, NEAREST, EIGHT_BITS = "calibrated", "nearest", "q8_0"
_PREFIX = "qtts.calibration"
_FIGURES = {
    "talker_kl": "talker KL {:.2g}",
    "talker_top1": "top-1 {:.1%}",
    "predictor_kl": "predictor KL {:.2g}",
    "predictor_top1": "top-1 {:.1%}",
    "latent_snr_db": "latent SNR {:.1f} dB",
}


def keys(kept: str, frames: int, held_out: Mapping[str, Figures]) -> dict[str, Any]:
    own: dict[str, Any] = {"kept": kept, "frames": frames}
    own |= {f"{trial}.{name}": value for trial, figures in held_out.items() for name, value in figures.items()}
    return {f"{_PREFIX}.{key}": value for key, value in own.items()}


def facts(file: GGUFFile) -> dict[str, str]:
    """For people to read. Nothing for a file that has no small weights, or that another program made."""
    own = file.fields.under(_PREFIX)
    if "kept" not in own:
        is_small = any(tensor.type in GRIDS for tensor in file.tensors.values())
        return {"rounding": "to the nearest, not calibrated"} if is_small and FORMAT_KEY in file.fields else {}
    calibration = f"on {own.integer('frames')} frames of its own speech"
    if own.text("kept") == CALIBRATED:
        found = {"rounding": f"calibrated {calibration}"}
    else:
        found = {"rounding": f"to the nearest, since calibrating {calibration} did no better"}
    for trial in (CALIBRATED, NEAREST, EIGHT_BITS):
        figures = own.under(trial)
        parts = [text.format(figures.number(name, least=-1e3)) for name, text in _FIGURES.items() if name in figures]
        found[f"held out, {trial}"] = ", ".join(parts)
    return found
