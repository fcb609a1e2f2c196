"""Projecting speed from bytes and operations. `python -m qtts.tools.bench.projection` does so for the Raspberry Pis."""

from dataclasses import dataclass

from qtts.store.advice import COSTS, QUANTS, Cost
from qtts.terminal import print_table

_FRAME_SECONDS = 0.08
# The share of a probe's rate that each stage keeps while the other runs beside it, as measured on Qwen3-TTS 0.6B.
_MEMORY_SHARE, _ARITHMETIC_SHARE = 0.85, 0.55


@dataclass(frozen=True)
class Machine:
    cores: int
    gb_per_s: float
    gmac_per_s: float  # of one core, in float32

    def rtf(self, cost: Cost, quant: str) -> float:
        reading = cost.weight_bytes(quant) / (_MEMORY_SHARE * self.gb_per_s * 1e9)
        decoding = cost.vocoder_macs / (_ARITHMETIC_SHARE * self.gmac_per_s * 1e9 * max(1, self.cores // 2))
        return (max(reading, decoding) if self.cores > 1 else reading + decoding) / _FRAME_SECONDS

    def table(self) -> dict[str, dict[str, float]]:
        return {name: {quant: self.rtf(cost, quant) for quant in QUANTS} for name, cost in COSTS.items()}


# Assumed, not measured: the clock times the float32 lanes, and a bandwidth that is usual for the board.
BOARDS = {"Raspberry Pi 5": Machine(4, 15, 2.4 * 8), "Raspberry Pi 4": Machine(4, 4, 1.8 * 4)}


def print_projection(title: str, table: dict[str, dict[str, float]]) -> None:
    rows = [[f"{title}: projected RTF", *QUANTS, "Real time?"]]
    for name, by_quant in table.items():
        fast_enough = next((quant for quant, rtf in by_quant.items() if rtf < 1), None)
        verdict = "no" if fast_enough is None else "yes" if fast_enough == "q8_0" else f"with --quant {fast_enough}"
        rows.append([name, *(f"{rtf:.2f}" for rtf in by_quant.values()), verdict])
    print_table(rows)


if __name__ == "__main__":
    for board, machine in BOARDS.items():
        print_projection(board, machine.table())
        print()
