"""What each model costs, and which would keep up with speech where another does not."""

from collections.abc import Iterator
from dataclasses import dataclass

from qtts.engine.costs import BatchWork
from qtts.models import catalogue

_BYTES_PER_WEIGHT = {"q8_0": 34 / 32, "q6_k": 210 / 256, "q5_0": 22 / 32, "q4_0": 18 / 32}
QUANTS = tuple(_BYTES_PER_WEIGHT)
_COMFORTABLE_RTF = 0.85  # leaves room for the error of scaling from one model to another
_BEARABLE_RTF = 1.5  # of a sentence alone: the listener waits for half its length, while the batch gets ahead
FRAME_SECONDS = 0.08
# The share of a probe's rate that each stage keeps while the other runs beside it, as measured on Qwen3-TTS 0.6B.
MEMORY_SHARE, _ARITHMETIC_SHARE = 0.85, 0.55


@dataclass(frozen=True)
class Cost:
    """The work that one frame of one stream takes."""

    weights: float  # read
    vocoder_macs: float

    def weight_bytes(self, quant: str) -> float:
        return self.weights * _BYTES_PER_WEIGHT[quant]


def bytes_per_weight(weight_type: str) -> float:
    """The size of a weight in the commonest type that a loaded model's `weight_type` names."""
    quant = weight_type.partition("+")[0].partition(",")[0]
    return (_BYTES_PER_WEIGHT | {"f32": 4, "f16": 2, "bf16": 2}).get(quant, 1)


def _stated_costs() -> dict[str, Cost]:
    costs = {
        name: Cost(entry.frame_weights, entry.vocoder_macs)
        for name, entry in catalogue.entries().items()
        if entry.frame_weights and entry.vocoder_macs
    }
    return dict(sorted(costs.items(), key=lambda item: item[1].weights))


COSTS = _stated_costs()  # by the model's name, the lightest first


@dataclass(frozen=True)
class Machine:
    """Rates that a probe has measured."""

    cores: int
    gb_per_s: float
    gmac_per_s: float  # of one core, in float32

    def rtf(self, cost: Cost, quant: str) -> float:
        """The real-time factor of one sentence alone."""
        reading = cost.weight_bytes(quant) / (MEMORY_SHARE * self.gb_per_s * 1e9)
        decoding = cost.vocoder_macs / (_ARITHMETIC_SHARE * self.gmac_per_s * 1e9 * max(1, self.cores // 2))
        return (max(reading, decoding) if self.cores > 1 else reading + decoding) / FRAME_SECONDS

    def batch_rtf(self, cost: Cost) -> float:
        """The real-time factor of a long text, which arithmetic bounds. Int8 is taken to be no quicker than float."""
        return (cost.weights + cost.vocoder_macs) / (self.gmac_per_s * 1e9 * self.cores) / FRAME_SECONDS

    def reads_aloud(self, cost: Cost, quant: str) -> bool:
        return self.rtf(cost, quant) <= _BEARABLE_RTF and self.batch_rtf(cost) < _COMFORTABLE_RTF

    def table(self) -> dict[str, dict[str, float]]:
        return {name: {quant: self.rtf(cost, quant) for quant in QUANTS} for name, cost in COSTS.items()}


def _scaled(work: BatchWork, present: Cost, weight_bytes: float, other: Cost, quant: str) -> BatchWork:
    """The work that was measured on the present model, scaled to another model and weight type."""
    return BatchWork(
        work.reading * other.weight_bytes(quant) / weight_bytes,
        work.multiplying * other.weights / present.weights,
        work.decoding * other.vocoder_macs / present.vocoder_macs,
        work.takes_turns,
    )


def _quicker(work: BatchWork, family: str, weight_type: str, weight_bytes: float, language: str) -> Iterator[str]:
    """What would keep up, the least change first."""
    entries = catalogue.entries()
    relatives = [cost for name, cost in COSTS.items() if entries[name].family == family]
    if not relatives or not weight_bytes:
        return
    weights = weight_bytes / bytes_per_weight(weight_type)
    present = Cost(weights, min(relatives, key=lambda cost: abs(cost.weights - weights)).vocoder_macs)
    for smaller in QUANTS:
        if _scaled(work, present, weight_bytes, present, smaller).rtf < _COMFORTABLE_RTF:
            yield f"convert or pull it with --quant {smaller}"
    for name, entry in entries.items():
        other = COSTS.get(entry.costs_like or name)
        if other is None:
            continue
        suits = other.weights < weights and entry.language in (None, language)
        if suits and _scaled(work, present, weight_bytes, other, "q8_0").rtf < _COMFORTABLE_RTF:
            yield f"use -m {name}"


def too_slow(work: BatchWork, family: str, weight_type: str, weight_bytes: float, language: str) -> str | None:
    """What to tell a listener, if even a batch is slower than speech."""
    if work.rtf <= 1:
        return None
    last_resort = f"try -m {next(iter(COSTS))}, the quickest model"
    remedy = next(_quicker(work, family, weight_type, weight_bytes, language), last_resort)
    return (
        f"This machine takes about {work.rtf:.1f} s for each second of this model's speech, so there will be waits "
        f"between sentences. To keep up, {remedy}. Or write a file with -o."
    )
