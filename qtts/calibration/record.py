"""The keys in which a model file says how its small weights were rounded."""

from collections.abc import Mapping
from typing import Any

from qtts.families.base import Fact
from qtts.weights.gguf_file import FORMAT_KEY, GGUFFile
from qtts.weights.rounding import GRIDS

Figures = Mapping[str, float]  # by the names that `qtts verify --json` uses
CALIBRATED, NEAREST, EIGHT_BITS = "calibrated", "nearest", "q8_0"
_PREFIX = "qtts.calibration"
_FIGURES = {
    "talker_kl": "talker KL {talker_kl:.2g}",
    "talker_top1": "top-1 {talker_top1:.1%}",
    "predictor_kl": "predictor KL {predictor_kl:.2g}",
    "predictor_top1": "top-1 {predictor_top1:.1%}",
    "latent_snr_db": "latent SNR {latent_snr_db:.1f} dB",
}


def keys(kept: str, frames: int, held_out: Mapping[str, Figures]) -> dict[str, Any]:
    own: dict[str, Any] = {"kept": kept, "frames": frames}
    own |= {f"{trial}.{name}": value for trial, figures in held_out.items() for name, value in figures.items()}
    return {f"{_PREFIX}.{key}": value for key, value in own.items()}


def facts(file: GGUFFile) -> dict[str, str]:
    """How a file was rounded. Empty if it has no small weights, or another program made it."""
    own = file.fields.under(_PREFIX)
    if "kept" not in own:
        is_small = any(tensor.type in GRIDS for tensor in file.tensors.values())
        plain = Fact.of("to the {kept}, not calibrated", kept=NEAREST)
        return {"rounding": plain} if is_small and FORMAT_KEY in file.fields else {}
    kept, speech = own.text("kept"), "on {frames} frames of its own speech"
    text = f"calibrated {speech}" if kept == CALIBRATED else f"to the nearest, since calibrating {speech} did no better"
    found: dict[str, str] = {"rounding": Fact.of(text, kept=kept, frames=own.integer("frames"))}
    for trial in (CALIBRATED, NEAREST, EIGHT_BITS):
        figures = {name: own.under(trial).number(name, least=-1e3) for name in _FIGURES if name in own.under(trial)}
        found[f"held out, {trial}"] = Fact.of(", ".join(_FIGURES[name] for name in figures), **figures)
    return found
