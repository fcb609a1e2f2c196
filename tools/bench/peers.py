"""qtts beside another engine, on the same weights in the same run: `python -m qtts.tools.bench.peers`."""

import argparse
import dataclasses
import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from qtts.errors import Error, ModelError, OptionError
from qtts.families import find_model
from qtts.families.pocket.variants import variant_config
from qtts.families.qwen3.files import open_codec
from qtts.files import atomic, hashes, ownership
from qtts.files.hub import exclusively
from qtts.machine import cache_folder
from qtts.models import catalogue
from qtts.models.locate import locate
from qtts.options import LoadOptions, check_quant
from qtts.terminal import Parser, load_options, run
from qtts.tools.bench.commits import Commit
from qtts.tools.bench.measure import Engine, Subject, best_of, choose_subject, heading, measure
from qtts.tools.bench.report import print_comparison
from qtts.tools.bench.scenarios import Scenario, add_bench_flags, check_counts, scenarios, speech_options
from qtts.tools.generated import generated_model, kyutai, pocket
from qtts.tools.generated.pieces import tokenizer_json

log = logging.getLogger("qtts")
_NOT_COSTS = ("audio_s", "frames", "gb_per_s", "gaps", "gaps_ms", "stutters")
_PRESET_POSITIONS = 126  # as in a generated preset
Jobs = dict[str, dict[str, Any]]  # for the worker, by the name of a setting that is tried


def _qwen_jobs(subject: Subject, options: LoadOptions, scratch: Path) -> Jobs:
    family, talker = find_model(subject.path)
    voices = family.describe(talker)["voices"]
    job = {
        "engine": "qwentts.cpp",
        "talker": str(talker),
        "codec": str(open_codec(talker, options.codec).path),
        "threads": options.threads,
        "speaker": "ryan" if "ryan" in voices else next(iter(voices), None),
    }
    return {"the same threads": job}


def _pocket_jobs(subject: Subject, options: LoadOptions, scratch: Path) -> Jobs:
    """The checkpoint is seeded, so it is the one that ours was converted from."""
    config = scratch / pocket.write_stand_in(subject.name, scratch)
    job = {"engine": "pocket-tts", "config": str(config), "voice": str(scratch / "embeddings" / "alba.safetensors")}
    return {f"torch threads {count}": job | {"threads": count} for count in (1, 2) if count <= options.threads}


def _ptts_config(settings: dict[str, Any]) -> dict[str, Any]:
    model, mimi = settings["flow_lm"], settings["mimi"]
    stack, table, flow = model["transformer"], model["lookup_table"], model["flow"]
    backbone = {name: stack[name] for name in ("d_model", "num_heads", "num_layers", "max_period")}
    backbone |= {"dim_feedforward": stack["d_model"] * stack["hidden_scale"], "ldim": mimi["quantizer"]["dimension"]}
    backbone |= {"n_bins": table["n_bins"], "lut_dim": table["dim"]}
    backbone |= {"flow_dim": flow["dim"], "flow_depth": flow["depth"]}
    attention = {"max_period": 10000, **mimi["transformer"]}
    attention["context"] -= 1  # it does not count the current position
    names = "d_model", "num_heads", "num_layers", "layer_scale", "context", "max_period", "dim_feedforward"
    codec = {name: value for name, value in mimi["seanet"].items() if name != "pad_mode"}
    codec |= {name: mimi[name] for name in ("sample_rate", "frame_rate")} | {"downsample_channel_wise": False}
    codec |= {f"quantizer_{name}": value for name, value in mimi["quantizer"].items()}
    codec |= {f"transformer_{name}": attention[name] for name in names}
    return {"flow_lm": backbone, "mimi": codec, "lsd_decode_steps": 1, "eos_threshold": -4.0, "model_id": None}


def _ptts_jobs(subject: Subject, options: LoadOptions, scratch: Path) -> Jobs:
    """Each tensor is seeded by its name, so those that it takes have the values that ours was converted from."""
    settings = variant_config(pocket.NAMES[subject.name])
    config, whole = _ptts_config(settings), pocket.weights_file(settings)
    for_cloning = "mimi.encoder", "mimi.downsample", "flow_lm.speaker_proj_weight", "flow_lm.bos_before_voice"
    taken = {name: noise for name, noise in whole.tensors.items() if not name.startswith(for_cloning)}
    dataclasses.replace(whole, tensors=taken).write(scratch / "model.safetensors", seed=0)
    atomic.write_bytes(scratch / "config.json", json.dumps(config).encode())
    atomic.write_bytes(scratch / "tokenizer.json", tokenizer_json(config["flow_lm"]["n_bins"]))
    voice = np.random.default_rng(0).standard_normal((1, _PRESET_POSITIONS, config["flow_lm"]["d_model"]), np.float32)
    atomic.make_folder(scratch / "voices")
    atomic.write_bytes(scratch / "voices" / "alba.safetensors", save({"emb": voice}))
    job = {"engine": "ptts", "folder": str(scratch), "voice": "alba"}
    return {f"threads {count}": job | {"threads": count} for count in (1, 2) if count <= options.threads}


def _ptts_runs(name: str) -> bool:
    """ptts lacks the layers of the small models."""
    return "z_dim" not in variant_config(pocket.NAMES[name])["flow_lm"]


def kept_checkpoint(name: str) -> Path:
    """The seeded checkpoint that ours was converted from. It is gigabytes, so it stays in the cache."""
    home = cache_folder() / "generated" / f"{name}-checkpoint"
    folder = home / hashes.of_code(kyutai.__file__)
    with exclusively(home, "the peer's checkpoint"):
        if not (folder / "config.json").exists():  # it is written last
            log.warning("Generating a checkpoint shaped like %s in %s. This happens once.", name, home)
            ownership.discard(home)
            kyutai.write_stand_in(name, folder)
    return folder


def _moshi_jobs(subject: Subject, options: LoadOptions, scratch: Path) -> Jobs:
    job = {"engine": "moshi", "checkpoint": str(kept_checkpoint(subject.name)), "threads": options.threads}
    return {dtype: job | {"dtype": dtype} for dtype in ("bfloat16", "float32")}


@dataclass(frozen=True)
class Peer:
    title: str
    requirement: str
    variable: str  # may name a Python that has it
    jobs: Callable[[Subject, LoadOptions, Path], Jobs]
    note: str
    reads_checkpoint: bool = False  # then both get generated weights, since an installed model keeps none
    slow: bool = False
    runs: Callable[[str], bool] = lambda name: True  # the model of this name

    @property
    def package(self) -> str:
        return self.requirement.partition("==")[0]

    def python(self) -> str:
        """Return the Python that the variable names, or a virtual environment in the cache, made on first use."""
        if named := os.environ.get(self.variable):
            return named
        folder = cache_folder() / "peers" / self.requirement.replace("==", "-")
        python, finished = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python"), folder / "finished"
        with exclusively(folder, "the peer's environment"):
            if not (finished.exists() and python.exists()):
                log.info("Installing %s into %s.", self.requirement, folder)
                ownership.discard(folder)
                self._run(sys.executable, "-m", "venv", str(folder))
                # psutil is how the worker reads its peak memory on Windows.
                self._run(str(python), "-m", "pip", "install", "-q", "--only-binary=:all:", self.requirement, "psutil")
                finished.touch()
        return str(python)

    def _run(self, *command: str) -> None:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            reason = " ".join((done.stdout + done.stderr).split())[-300:]
            raise Error(f"Cannot install the peer: {reason} Set {self.variable} to a Python that has it.")


# By family, with the fastest first.
PEERS = {
    "qwen3": [
        Peer(
            "qwentts.cpp from realtimetts-qwen-native-cpu",
            "realtimetts-qwen-native-cpu==0.4.2",
            "QTTS_PEER_PYTHON",
            _qwen_jobs,
            "Both read the same files. With an F32 codec the peer is somewhat slower, and loads later, "
            "than with its own.",
        )
    ],
    "pocket": [
        Peer(
            "ptts",
            "ptts==0.4.2",
            "QTTS_PTTS_PYTHON",
            _ptts_jobs,
            "Both have the same checkpoint and a voice of one length. The peer quantises to Q8_0 as it loads. "
            "Each of its figures is from its better thread count.",
            reads_checkpoint=True,
            runs=_ptts_runs,
        ),
        Peer(
            "the official pocket-tts",
            "pocket-tts==4.0.1",
            "QTTS_ORACLE_PYTHON",
            _pocket_jobs,
            "Both have the same checkpoint and voice. Each of the peer's figures is from its better thread count.",
            reads_checkpoint=True,
        ),
    ],
    "kyutai": [
        Peer(
            "the official moshi",
            "moshi==0.2.13",
            "QTTS_ORACLE_PYTHON",
            _moshi_jobs,
            "Both have the same checkpoint, voice and threads, and their times include the lead-in and Mimi. The peer "
            "takes its voice in again for each text, where qtts keeps it. Each of its figures is from its better type.",
            reads_checkpoint=True,
            slow=True,
        )
    ],
}


def choose_peer(model: str | None, quant: str | None, package: str | None = None) -> tuple[Peer, Subject]:
    name = catalogue.default_name() if model is None else model
    entry = catalogue.entries().get(name)
    family = entry.family if entry else find_model(locate(name))[0].name
    if family not in PEERS:
        raise ModelError(f"There is no peer for {name}. Use a model of one of these families: {', '.join(PEERS)}.")
    able = {peer.package: peer for peer in PEERS[family] if (peer.runs(name) if entry else not peer.reads_checkpoint)}
    if not able:
        raise ModelError(f"The peer cannot read {name}. Give a name from `qtts models`, for generated weights.")
    peer = able.get(package or next(iter(able)))
    if peer is None:
        raise OptionError(f"{package} cannot run {name}. Use --peer {' or '.join(able)}.")
    if entry is None or not peer.reads_checkpoint:
        return peer, choose_subject(name, quant)
    path = generated_model(name, entry.quant if quant is None else check_quant(quant))
    return peer, Subject(name, path, generated=True)


def _ratios(ours: dict[str, Any], peer: dict[str, Any]) -> dict[str, Any]:
    """Divide the peer's costs by ours, so that above 1 qtts is ahead."""
    names = [name for name in peer["best"] if name in ours["best"] and name not in _NOT_COSTS]
    return {kind: {name: peer[kind][name] / ours[kind][name] for name in names} for kind in ("best", "median")}


def compare(
    peer: Peer,
    subject: Subject,
    options: dict[str, Any],
    chosen: Sequence[Scenario],
    runs: int,
    theirs_reads: Subject,
    speech: dict[str, Any] | None = None,
) -> dict[str, Any]:
    python = peer.python()
    atomic.make_folder(cache_folder())
    with tempfile.TemporaryDirectory(prefix="peer-", dir=cache_folder()) as scratch:  # /tmp may be held in memory
        jobs = peer.jobs(theirs_reads, LoadOptions.parse(options), Path(scratch))
        rivals = {
            setting: Engine(python, job | {"speech": speech or {}}, quiet=True, slow=peer.slow)
            for setting, job in jobs.items()
        }
        results = measure({"qtts": Engine.ours(subject, options, speech), **rivals}, chosen, runs)
    return _comparison(subject, results, peer.title, peer.note)


def compare_with_commit(
    commit: Commit,
    subject: Subject,
    options: dict[str, Any],
    chosen: Sequence[Scenario],
    runs: int,
    speech: dict[str, Any],
) -> dict[str, Any]:
    ours = Engine.ours(subject, options, speech)
    theirs = dataclasses.replace(ours, commit=commit)
    results = measure({"qtts": ours, commit.name: theirs}, chosen, runs)
    results[commit.name]["version"] = commit.name
    return _comparison(subject, results, "qtts at", "Both read the same files, with the same libraries.")


def _comparison(subject: Subject, results: dict[str, Any], title: str, note: str) -> dict[str, Any]:
    ours, rivals = results["qtts"], [name for name in results if name != "qtts"]
    theirs = {**results[rivals[0]], "title": title, "scenarios": {}}
    for name in ours["scenarios"]:
        settings = {setting: results[setting]["scenarios"][name] for setting in rivals}
        theirs["scenarios"][name] = {**best_of(list(settings.values())), "settings": settings}
    ratios = {name: _ratios(each, theirs["scenarios"][name]) for name, each in ours["scenarios"].items()}
    return {**heading(subject), "qtts": ours, "peer": theirs, "ratios": ratios, "note": note}


def _compare(arguments: argparse.Namespace) -> None:
    check_counts(arguments)
    options = load_options(arguments)
    chosen, speech = scenarios(arguments.scenario, arguments.frames), speech_options(arguments)
    if arguments.commit:
        commit, subject = Commit.unpack(arguments.commit), choose_subject(arguments.model, arguments.quant)
        result = compare_with_commit(commit, subject, options, chosen, arguments.runs, speech)
    else:
        if arguments.clone:
            raise OptionError("The other engines are timed with a preset. Leave out --clone, or add --commit.")
        peer, subject = choose_peer(arguments.model, arguments.quant, arguments.peer)
        if arguments.peer_quant and peer.reads_checkpoint:
            raise OptionError("This peer quantises a checkpoint in its own way. Leave out --peer-quant.")
        theirs = choose_subject(subject.name, arguments.peer_quant) if arguments.peer_quant else subject
        result = compare(peer, subject, options, chosen, arguments.runs, theirs, speech)
    if arguments.peer_quant:
        result["note"] += f" Here, though, the peer reads {arguments.peer_quant}."
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        print_comparison(result)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="python -m qtts.tools.bench.peers", description="Time qtts beside another engine.")
    add_bench_flags(parser)
    other = parser.add_mutually_exclusive_group()
    packages = [peer.package for peers in PEERS.values() for peer in peers]
    other.add_argument("--peer", choices=packages, help="the other engine (default: the fastest that runs the model)")
    other.add_argument("--peer-quant", help="the weight type that qwentts.cpp reads (default: the same)")
    other.add_argument("--commit", metavar="REV", help="compare with this commit of qtts instead; run it in a clone")
    parser.set_defaults(run=_compare)
    return parser


if __name__ == "__main__":
    sys.exit(run(_parser, None))
