"""The benchmarks' figures as tables."""

from typing import Any

from qtts.terminal import print_table
from qtts.tools.bench.projection import print_projection, recommendation

_ROWS = {
    "rtf": ("RTF (under 1 is real time)", ".3f"),
    "first_audio_ms": ("First audio, warm (ms)", ".0f"),
    "stutters": ("Stutters inside sentences", ".0f"),
    "waiting_s": ("All waiting, the first included (s)", ".1f"),
    "fair_waiting_s": ("One sentence alone + a file's lag (s)", ".1f"),
    "gaps": ("Gaps of any kind", ".0f"),
    "gaps_ms": ("Their total length (ms)", ".0f"),
    "start_to_first_audio_s": ("New process to first audio (s)", ".2f"),
    "peak_memory_gb": ("Peak memory (GB)", ".2f"),
    "prefill_ms": ("Prefill (ms)", ".0f"),
    "talker_ms_per_frame": ("Talker (ms/frame)", ".1f"),
    "code_predictor_ms_per_frame": ("Code predictor (ms/frame)", ".1f"),
    "generation_ms_per_frame": ("Those two and prefill (ms/frame)", ".1f"),
    "vocoder_ms_per_frame": ("Vocoder (ms/frame)", ".1f"),
    "post_processing_ms_per_frame": ("Post-processing (ms/frame)", ".1f"),
    "overlapped_ms_per_frame": ("Overlapped (ms/frame)", ".1f"),
    "gb_per_s": ("Weights read (GB/s)", ".1f"),
    "frames": ("Frames", ".0f"),
    "audio_s": ("Audio (s)", ".2f"),
}


def _print_heading(result: dict[str, Any], facts: dict[str, Any]) -> None:
    weights = "generated weights of the same shapes" if result["generated_weights"] else "its own weights"
    print(f"{result['model']} at {facts['weight_type']}, with {weights}")
    settings = {name: facts[name] for name in ("threads", "kernel_path", "kv_cache", "onnx_provider")}
    settings |= facts.get("speech_options", {})
    print(", ".join(f"{name.replace('_', ' ')} {value}" for name, value in settings.items() if value))


def _cells(summary: dict[str, Any], name: str) -> list[str]:
    return [format(summary[kind][name], _ROWS[name][1]) for kind in ("best", "median")]


def _print_tuning(tuned: dict[str, Any]) -> None:
    settings = "{runs} runs of weights, prefetched {ahead} bytes ahead; {rows_at_once} rows at once; {threads} threads"
    how = "Tuned" if tuned["retry_at"] is None else "Not tuned, since the machine was busy"
    print(f"{how}: {settings.format(**tuned['tuning'], **tuned)} of {tuned['cores']}. --retune measures again.")


def print_bench(result: dict[str, Any]) -> None:
    _print_heading(result, result)
    _print_tuning(result["tuned"])
    for scenario, summary in result["scenarios"].items():
        rows = [[label, *_cells(summary, name)] for name, (label, _) in _ROWS.items() if name in summary["best"]]
        print()
        print_table([[scenario.capitalize(), f"best of {len(summary['runs'])}", "median"], *rows])
    if result["limits"]:
        rows = [
            [each["stage"], f"{each['ms_per_frame']:.1f}", f"{each['limit_ms']:.1f}", each["set_by"]]
            for each in result["limits"]
        ]
        print()
        print_table([["One sentence, ms/frame", "median", "limit", "set by a probe of"], *rows])
    probe = result["probe"]
    print(f"\nFrom probes of {probe['gb_per_s']:.0f} GB/s, and {probe['gmac_per_s']:.0f} G MAC/s on one core:")
    print_projection("This machine", result["projected_rtf"])
    if result["rtf_by_quant"]:
        print(f"\n{recommendation(result['rtf_by_quant'])}")


def print_comparison(result: dict[str, Any]) -> None:
    _print_heading(result, result["qtts"])
    print(f"Peer: {result['peer']['title']} {result['peer']['version']}. {result['note']}")
    for scenario, ratios in result["ratios"].items():
        ours, peer = (result[engine]["scenarios"][scenario] for engine in ("qtts", "peer"))
        rows = [[scenario.capitalize(), "qtts best", "median", "peer best", "median", "peer/qtts best", "median"]]
        for name, (label, _) in _ROWS.items():
            if name in ratios["best"]:
                times = [f"{ratios[kind][name]:.2f}x" for kind in ("best", "median")]
                rows.append([label, *_cells(ours, name), *_cells(peer, name), *times])
        print()
        print_table(rows)
        if len(peer["settings"]) > 1 and "rtf" in peer["best"]:
            tried = (f"{each['best']['rtf']:.3f} with {setting}" for setting, each in peer["settings"].items())
            print(f"The peer's best RTF: {', '.join(tried)}.")
