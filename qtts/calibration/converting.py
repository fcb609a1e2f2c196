"""Converting with calibration: the source speaks, its weights are rounded to suit, and the result is checked."""

import contextlib
import dataclasses
import functools
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from qtts.calibration import record
from qtts.calibration.script import LINES, write_script
from qtts.calibration.statistics import Moments, Statistics, disk_bytes
from qtts.families import find_model
from qtts.families.base import resident_bytes
from qtts.families.measuring import compare, loaded, speak
from qtts.files import atomic, ownership
from qtts.machine import cache_folder
from qtts.weights.conversion import Conversion, MainFile
from qtts.weights.gguf_file import GGUFFile, TensorType, close_scratch, remove_scratch
from qtts.weights.gguf_writer import Pending, copied, lossless_type, write_gguf
from qtts.weights.rounding import GRIDS, Compensation

log = logging.getLogger("qtts")
Advance = Callable[[float], object]  # is told each share of a stage as it is done
_FEWEST_FRAMES, _MOST_FRAMES = 8, 96  # of a line
_HELD_OUT_FRAMES = 24
_PURPOSE = "Calibrating (which --no-calibration skips)"
_SHARES_INPUTS = re.compile(r"\.(attn_k|attn_v|ffn_gate)\.")  # with the queries, or with ffn_up
# Each stage's share of the time, as measured on Qwen3-TTS 0.6B.
_SHARES = {"converting": 6, "speaking": 35, "rounding": 38, "checking": 21}


def _retyped(tensor: Pending, kind: TensorType) -> Pending:
    return Pending(dataclasses.replace(tensor.info, type=kind), tensor.slabs)


def _lossless(tensor: Pending) -> Pending:
    is_quantised = tensor.info.type in (*GRIDS, TensorType.Q8_0)
    return _retyped(tensor, lossless_type(tensor.slabs())) if is_quantised else tensor


def _calibrator(statistics: Statistics) -> Callable[[Pending], Pending]:
    @functools.lru_cache(1)  # the tensors of one matrix come in turn
    def compensation(moments: Moments, kind: TensorType) -> Compensation:
        return Compensation(moments.total(), moments.count, kind)

    def calibrated(tensor: Pending) -> Pending:
        moments, kind = statistics.moments(tensor.info.name), tensor.info.type
        if moments is None:
            return tensor
        return Pending(tensor.info, lambda: [compensation(moments, kind).round(np.concatenate(list(tensor.slabs())))])

    return calibrated


def is_no_worse(figures: record.Figures, other: record.Figures) -> bool:
    """Whether every stage is as close to the source. Top-1 agreement is left out: near ties make it noisy."""
    closer = (figures[name] <= other[name] for name in figures if name.endswith("_kl"))
    cleaner = (figures[name] >= other[name] for name in figures if name.endswith("_snr_db"))
    return all(closer) and all(cleaner)


def _require_room(conversion: Conversion, main: MainFile, source: Sequence[Pending], folder: Path) -> None:
    """The most is needed while the source speaks: beside it lie its repacked weights and the statistics."""
    widths = [each.shape[-1] for each in main.small_tensors if not _SHARES_INPUTS.search(each.name)]
    own = conversion.size + sum(each.info.nbytes for each in source) + disk_bytes(widths)
    repacked = resident_bytes(each.info for each in source)
    atomic.make_folder(cache_folder())
    if folder.stat().st_dev == cache_folder().stat().st_dev:
        own, repacked = own + repacked, 0
    atomic.require_room(folder.parent, own, _PURPOSE)
    atomic.require_room(cache_folder(), repacked, _PURPOSE)


@contextlib.contextmanager
def _progress() -> Iterator[Callable[..., Advance]]:
    """Gives a function that starts a stage, or a part of one, on a single bar."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    with tqdm(desc="Calibrating", total=sum(_SHARES.values()), bar_format=layout, smoothing=0, disable=None) as bar:

        def stage(name: str, part: float = 1) -> Advance:
            bar.set_description_str(f"Calibrating ({name})")
            return lambda share: bar.update(min(share * part * _SHARES[name], bar.total - bar.n))

        yield stage


class _Drafts:
    """Versions of a model's main file. They lie hidden beside it, so that they find its other files."""

    def __init__(self, main: MainFile, folder: Path) -> None:
        self._main, self._folder = main, folder

    def write(
        self, name: str, tensors: Sequence[Pending], advance: Advance, keys: Mapping[str, Any] | None = None
    ) -> Path:
        path, values = self._folder / f".{name}.gguf", sum(each.info.size for each in tensors)
        all_keys = {**self._main.keys, **(keys or {})}
        write_gguf(path, self._main.architecture, all_keys, tensors, lambda done: advance(done / values))
        return path


def write_calibrated(conversion: Conversion, main: MainFile, folder: Path) -> None:
    """Like `conversion.write`, into a `scratch_folder`."""
    small, drafts = {each.name for each in main.small_tensors}, _Drafts(main, folder)
    lossless = [_lossless(each) for each in main.tensors]
    _require_room(conversion, main, lossless, folder)
    log.info("Calibrating the weights, which takes some minutes. --no-calibration skips this.")
    # The widest matrix should meet at least as many inputs as it has columns.
    frames = min(max(max(each.shape[-1] for each in main.small_tensors) // LINES, _FEWEST_FRAMES), _MOST_FRAMES)
    scratch = folder / ".statistics"
    scratch.mkdir()
    statistics = Statistics(scratch, small)

    def with_small(change: Callable[[Pending], Pending]) -> list[Pending]:
        file = GGUFFile(nearest)
        return [change(each) if each.info.name in small else copied(each.info, file) for each in main.tensors]

    with _progress() as stage:
        advance = stage("converting", 1 / 2)
        conversion.write(folder, lambda values: advance(values / conversion.values))
        nearest, source = find_model(folder)[1], drafts.write("source", lossless, advance)

        with loaded(source, "f16", statistics.watch) as model:
            advance = stage("speaking")
            lines, held_out = write_script(model, reference_frames=min(3 * frames, _MOST_FRAMES))
            spoken = sum(len(clip.frames) for clip in speak(model, lines, frames, traced=False, advance=advance))
            statistics.gathering = False
            exact = speak(model, held_out, min(frames, _HELD_OUT_FRAMES), advance=stage("checking", 1 / 4))
        remove_scratch(source)

        calibrated = drafts.write("calibrated", with_small(_calibrator(statistics)), stage("rounding"))
        ownership.discard(scratch)

        advance = stage("checking", 3 / 16)
        eight_bits = drafts.write("eight-bits", with_small(lambda each: _retyped(each, TensorType.Q8_0)), advance)
        paths, figures = {record.CALIBRATED: calibrated, record.NEAREST: nearest, record.EIGHT_BITS: eight_bits}, {}
        for name, path in paths.items():
            with loaded(path, "f16") as model:
                figures[name] = compare(speak(model, held_out, exact, advance=advance), exact)
        remove_scratch(eight_bits)

    kept = record.CALIBRATED if is_no_worse(figures[record.CALIBRATED], figures[record.NEAREST]) else record.NEAREST
    final = _with_record(drafts, main, paths[kept], record.keys(kept, spoken, figures))
    remove_scratch(calibrated)
    close_scratch(nearest)
    final.replace(nearest)
    for name, fact in record.facts(GGUFFile(nearest)).items():
        log.info("%s: %s.", name.capitalize(), fact)


def _with_record(drafts: _Drafts, main: MainFile, path: Path, keys: Mapping[str, Any]) -> Path:
    file = GGUFFile(path)
    return drafts.write("final", [copied(each.info, file) for each in main.tensors], lambda share: None, keys)
