"""Projecting speed from bytes and operations. `python -m qtts.tools.bench.projection` does so for the Raspberry Pis."""

from collections.abc import Mapping

from qtts.models.costs import COSTS, FRAME_SECONDS, MEMORY_SHARE, QUANTS, Cost, bytes_per_weight
from qtts.terminal import print_table
from qtts.tools.bench.simulation import COMPUTERS, Computer

_BATCH = 16  # sentences of a long text that are generated together
_PIPER_MACS = 2.85e9  # for a second of piper-ljspeech, from the shapes that ONNX Runtime's profiler reports


def scaled_rtf(figures: Mapping[str, float], weight_type: str) -> dict[str, float]:
    """Project a timed sentence to each weight type. Generating follows the bytes, and the vocoder stays the same."""
    generating = figures.get("talker_ms_per_frame", 0) + figures.get("code_predictor_ms_per_frame", 0)
    frame_ms = 1000 * figures["audio_s"] / figures["frames"]
    least = min(figures["rtf"], figures.get("vocoder_ms_per_frame", 0) / frame_ms)
    saved = {quant: 1 - bytes_per_weight(quant) / bytes_per_weight(weight_type) for quant in QUANTS}
    return {quant: max(least, figures["rtf"] - share * generating / frame_ms) for quant, share in saved.items()}


def most_exact(rtf: Mapping[str, float]) -> str | None:
    """The weight type with the most bits that keeps up with speech."""
    return next((quant for quant in QUANTS if rtf[quant] < 1), None)


def recommendation(rtf: Mapping[str, float]) -> str:
    if quant := most_exact(rtf):
        return f"Recommended: --quant {quant}, the most exact type that keeps up here (projected RTF {rtf[quant]:.2f})."
    return (
        f"No weight type keeps up with one sentence here (projected RTF {rtf[QUANTS[-1]]:.2f} at {QUANTS[-1]}). "
        "A long text may, since its sentences share the work. Otherwise use a lighter model."
    )


def print_projection(title: str, table: dict[str, dict[str, float]]) -> None:
    rows = [[f"{title}: projected RTF", *QUANTS, "Real time?"]]
    for name, by_quant in table.items():
        quant = most_exact(by_quant)
        verdict = {None: "no", "q8_0": "yes"}.get(quant, f"with --quant {quant}")
        rows.append([name, *(f"{rtf:.2f}" for rtf in by_quant.values()), verdict])
    print_table(rows)


def board_rtf(board: Computer, cost: Cost, quant: str, streams: int) -> float:
    """The slowest of three: reading the weights, all the arithmetic on all cores, and the streams' own vocoders."""
    reading = cost.weight_bytes(quant) / streams / (MEMORY_SHARE * board.gb_per_s * 1e9)
    multiplying = cost.weights / (board.int8_gmac_per_s * 1e9)
    decoding = cost.vocoder_macs / (board.float_gmac_per_s * 1e9)
    decoding_cores = streams * max(1, board.cores // 2)
    return max(reading, (multiplying + decoding) / board.cores, decoding / decoding_cores) / FRAME_SECONDS


def board_rows(title: str, board: Computer) -> list[list[str]]:
    rows = [[f"{title}: projected RTF", "sentence, q8_0", "sentence, q4_0", "long text, q8_0"]]
    for name, cost in COSTS.items():
        cases = ("q8_0", 1), ("q4_0", 1), ("q8_0", _BATCH)
        rows.append([name, *(f"{board_rtf(board, cost, quant, streams):.2f}" for quant, streams in cases)])
    piper = f"{_PIPER_MACS / (board.float_gmac_per_s * 1e9 * board.cores):.2f}"
    return [*rows, ["piper-ljspeech (f32)", piper, "", piper]]


if __name__ == "__main__":
    for title in ("Raspberry Pi 5", "Raspberry Pi 4"):
        print_table(board_rows(title, COMPUTERS[title]))
        print()
