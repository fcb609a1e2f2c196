"""`qtts verify`."""

import argparse
import json

from qtts.terminal import Commands, add_command, print_table

_COLUMNS = {
    "talker_kl": ("TALKER KL", "{:.2g}"),
    "talker_top1": ("TOP-1", "{:.1%}"),
    "predictor_kl": ("PREDICTOR KL", "{:.2g}"),
    "predictor_top1": ("TOP-1", "{:.1%}"),
    "latent_snr_db": ("LATENT SNR", "{:.1f} dB"),
}


def add_commands(commands: Commands) -> None:
    summary = "measure a converted model against its source weights"
    parser = add_command(commands, "verify", summary, _verify)
    parser.add_argument("model", metavar="MODEL", help="an installed model's name, or a model's folder or file")
    parser.add_argument("--source", metavar="SRC", help="as for convert (default: what the model was converted from)")
    parser.add_argument("--keep", action="store_true", help="keep the source's download")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def _verify(arguments: argparse.Namespace) -> None:
    from qtts.models.verify import verify

    result = verify(arguments.model, arguments.source, keep=arguments.keep)
    if arguments.json:
        print(json.dumps(result, indent=2))
        return
    if "note" in result:
        print(result["note"])
        return
    print(f"{result['model']} ({result['weight_type']}) against {result['source']}, over {result['frames']} frames\n")
    names = list(next(iter(result["kv_cache"].values())))
    rows = [["KV CACHE", *(_COLUMNS[name][0] for name in names)]]
    for kv_type, figures in result["kv_cache"].items():
        rows.append([kv_type, *(_COLUMNS[name][1].format(figures[name]) for name in names)])
    print_table(rows)
    snr, worst, hiss, floor = (result[f"vocoder_{name}_db"] for name in ("snr", "worst", "hiss", "floor"))
    if snr > 199:
        print("\nVocoder SNR: no difference")
        return
    print(f"\nVocoder SNR: {snr:.1f} dB, and {worst:.1f} dB in the worst stretch")
    print(f"Noise added to pauses: {hiss:.1f} dB under the speech; the source's pauses are {floor:.1f} dB under it")
