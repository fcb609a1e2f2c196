"""Choosing which of the vocoder's layers run in int8, and their scales, from speech that the model makes itself."""

import contextlib
import functools
import logging
import timeit
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from qtts.families.base import INT8_SUFFIX
from qtts.families.measuring import Fidelity, Line, fidelity, loaded, speak
from qtts.families.qwen3 import int8_file
from qtts.families.qwen3.config import VocoderConfig
from qtts.families.qwen3.files import CODEC_FILE, open_codec
from qtts.families.qwen3.vocoder import vocoder_recipe
from qtts.families.qwen3.vocoder_graph import plain_vocoder
from qtts.files import atomic
from qtts.graphs import int8
from qtts.graphs.builder import Graph
from qtts.graphs.dense import Dense
from qtts.graphs.session import Run, Session
from qtts.machine import usable_cores
from qtts.weights.conversion import retyped
from qtts.weights.gguf_file import GGUFFile, TensorInfo, TensorType, remove_scratch
from qtts.weights.gguf_writer import Pending, write_gguf
from qtts.weights.provenance import carried_keys

log = logging.getLogger("qtts")
Codes = NDArray[np.int32]
Peaks = dict[Dense, NDArray[np.float32]]

_FOR_SCALES = (
    "Stop! Put that box down this instant, and step back!",
    "She whispered that the shop on the square should shut at six.",
    "今天的天气真好。我们一起去公园散步吧。",
    "How many oranges are left in the large blue bowl?",
)
# Each has an early pause, in which hiss would show.
_FOR_NOISE = ("Wait. A voice called out from the top of the stairs.", "Thanks, I would love another cup of tea.")
_FRAMES, _RANKING_FRAMES, _CHUNK = 24, 4, 4
# Decibels from the SNR that was asked for: how much lower a stretch may be, and how much fainter hiss must be.
_STRETCH_SLACK, _HISS_EXTRA = 6, 20
_TIMED_FRAMES, _LEAST_GAIN = 8, 1.05  # a smaller gain in speed is lost in the noise of timing
_READING_COST = 4  # reading a weight takes about as long as this many products with it


def _own_speech(talker: Path) -> list[Codes]:
    with loaded(talker, "f16") as model:
        voices: list[tuple[str, ...]] = [(name,) for name in model.description.presets] or [()]
        lines = [Line(text, voices[-index % len(voices)]) for index, text in enumerate(_FOR_SCALES + _FOR_NOISE)]
        return [clip.frames for clip in speak(model, lines, _FRAMES, traced=False)]


def _chunks(session: Session, clips: Sequence[Codes], **inputs: NDArray[Any]) -> list[NDArray[np.float32]]:
    """Each clip runs on one thread, since more would change the order of its sums, and so the result."""

    def decode(codes: Codes) -> list[NDArray[np.float32]]:
        run, starts = Run(session), range(0, len(codes), _CHUNK)
        return [run(codes=codes[start : start + _CHUNK], skip=np.zeros(1, np.int64), **inputs) for start in starts]

    with ThreadPoolExecutor(usable_cores()) as pool:
        return [output for outputs in pool.map(decode, clips) for output in outputs]


def _peaks(codec: GGUFFile, clips: Sequence[Codes]) -> Peaks:
    """The largest value in each input channel of each layer, in the graph's order."""
    g, found = Graph(codec, streaming=True), {}

    def watched(layer: Dense, x: str) -> str:
        found[layer] = g.op("ReduceMax", g.op("Abs", x), [0], keepdims=0)
        return layer.in_steps(g, x)

    plain_vocoder(g, VocoderConfig.read(codec.fields), watched, lambda: g.op("Concat", *found.values(), axis=0))
    with contextlib.closing(Session(g.serialise(""), codec.path, 1)) as session:
        peaks = np.max(_chunks(session, clips), axis=0)
    return dict(zip(found, np.split(peaks, np.cumsum([layer.inputs for layer in found])[:-1]), strict=True))


def _write(path: Path, codec: GGUFFile, peaks: Peaks, keys: dict[str, Any]) -> None:
    parts = functools.lru_cache(1)(lambda layer: int8.quantise(layer, codec, peaks[layer]))

    def pending(layer: Dense, part: str, kind: TensorType, *shape: int) -> Pending:
        return Pending(TensorInfo(f"{layer.name}.{part}", shape, kind), lambda: [parts(layer)[part]])

    tensors = []
    for layer in peaks:
        tensors += [
            pending(layer, "weight", TensorType.I8, layer.taps * layer.inputs, layer.columns),
            pending(layer, "weight_scale", TensorType.F32, layer.columns),
            pending(layer, "input_scale", TensorType.F32, layer.inputs),
        ]
    with atomic.replacing(path) as partial:
        own = {f"{int8_file.ARCHITECTURE}.{key}": value for key, value in keys.items()}
        write_gguf(partial, int8_file.ARCHITECTURE, own, tensors)


def _trial_session(codec: GGUFFile, stored: GGUFFile, layers: list[Dense]) -> Session:
    """Computes each layer both ways, and goes on with the one that the input `in_int8` picks."""
    g = Graph(codec, streaming=True)
    switches = g.input("in_int8", [len(layers)], TensorProto.BOOL)

    def either(layer: Dense, x: str) -> str:
        rounded = int8.product(g, layer, x, stored, signed=int8_file.takes_signed_weights())
        return g.op("Where", g.op("Gather", switches, layers.index(layer)), rounded, layer.in_steps(g, x))

    plain_vocoder(g, VocoderConfig.read(codec.fields), either)
    return Session(g.serialise(""), codec.path, 1)


def _samples(
    session: Session, layers: list[Dense], clips: Sequence[Codes], chosen: Collection[Dense] = ()
) -> NDArray[np.float32]:
    return np.concatenate(_chunks(session, clips, in_int8=np.array([layer in chosen for layer in layers])))


def _meter(session: Session, layers: list[Dense], clips: Sequence[Codes]) -> Callable[[Collection[Dense]], Fidelity]:
    """Measures these clips with some layers in int8."""
    exact = _samples(session, layers, clips)
    return lambda chosen: fidelity(_samples(session, layers, clips, chosen), exact)


def _margin(found: Fidelity, least: float) -> float:
    """The decibels to spare in the weakest figure. Hiss may also hide under a pause's own sound."""
    least_hiss = min(least + _HISS_EXTRA, found.floor)
    return min(found.snr - least, found.worst - (least - _STRETCH_SLACK), found.hiss - least_hiss)


def _excerpts(session: Session, layers: list[Dense], clips: Sequence[Codes]) -> list[Codes]:
    """A few frames around the loudest, and a few around the quietest."""
    frames = np.concatenate(clips)
    powers = _samples(session, layers, clips).reshape(len(frames), -1).var(axis=1)
    starts = (max(0, int(at) - _RANKING_FRAMES // 2) for at in (powers.argmax(), powers.argmin()))
    return [frames[start : start + _RANKING_FRAMES] for start in starts]


def _choose(
    session: Session, layers: list[Dense], clips: Sequence[Codes], least: float
) -> tuple[list[Dense], Fidelity | None]:
    """Ranks layers by the noise that each adds for the work that it saves, and takes as many as leave a margin."""
    alone = _meter(session, layers, _excerpts(session, layers, clips))
    prices, steps = {}, 1  # steps in a frame
    for layer in layers:
        if (margin := _margin(alone([layer]), least)) >= 0:
            work = layer.taps * layer.inputs * layer.columns * (steps + _READING_COST)
            prices[layer] = 10 ** (-margin / 10) / work
        steps *= layer.stride or 1
    ranked, whole = sorted(prices, key=prices.__getitem__), _meter(session, layers, clips)
    enough, too_many, reached = 0, len(ranked) + 1, None
    while too_many - enough > 1:
        count = (enough + too_many) // 2
        if _margin(found := whole(ranked[:count]), least) >= 0:
            enough, reached = count, found
        else:
            too_many = count
        if too_many == enough + 1 <= len(ranked) and _margin(whole([ranked[enough]]), least) < 0:
            del ranked[enough]  # the excerpts missed its fault, which must not keep the later layers out
            too_many = len(ranked) + 1
    return ranked[:enough], reached


def _seconds(codec: GGUFFile, stored: GGUFFile | None, codes: Codes) -> float:
    """The best time that one core takes to decode these codes, with the graph that a loaded model would use."""
    g = vocoder_recipe(codec, stored).graph(codec)
    with contextlib.closing(Session(g.serialise(""), codec.path, 1)) as session:
        session.use_derived(g.derive())
        return min(timeit.repeat(lambda: Run(session)(codes=codes, skip=np.zeros(1, np.int64)), number=1, repeat=4))


def _warn_unless_faster(codec: GGUFFile, stored: GGUFFile, codes: Codes) -> None:
    gain = _seconds(codec, None, codes) / _seconds(codec, stored, codes)
    if gain < _LEAST_GAIN:
        log.warning(
            "On this machine the int8 vocoder runs at %.2f times the speed of float32, so it only adds noise. "
            "Convert with --vocoder f32, unless the model is for another machine.",
            gain,
        )


def _widen_codec(codec: GGUFFile) -> None:
    """An int8 vocoder's graph reads its float layers straight from the codec, which another engine's may not hold."""
    if any(tensor.type != TensorType.F32 for tensor in codec.tensors.values()):
        tensors = [retyped(codec, name, "float", "f32") for name in codec.tensors]
        with atomic.replacing(codec.path.with_name(CODEC_FILE)) as partial:
            write_gguf(partial, codec.architecture, carried_keys(codec, "f32"), tensors)
            remove_scratch(codec.path)


def add_int8_vocoder(talker: Path, least_snr: float) -> None:
    """Calibrate an int8 vocoder, and write it beside the talker of a model that is still being converted."""
    log.info("Calibrating the int8 vocoder.")
    _widen_codec(open_codec(talker, None))
    clips, codec, path = _own_speech(talker), open_codec(talker, None), talker.with_suffix(INT8_SUFFIX)
    peaks = _peaks(codec, clips[: len(_FOR_SCALES)])
    layers = list(peaks)
    draft = path.with_name(f".{path.name}")  # with every layer
    _write(draft, codec, peaks, {})
    with contextlib.closing(_trial_session(codec, GGUFFile(draft), layers)) as session:
        chosen, found = _choose(session, layers, clips[len(_FOR_SCALES) :], least_snr)
    remove_scratch(draft)
    if found is None:
        log.warning("No layer keeps %g dB in int8, so the vocoder stays float32. Lower --vocoder-snr.", least_snr)
        return
    keys = {"codec": int8_file.codec_key(codec), "candidates": len(layers), "snr": found.snr, "least_snr": least_snr}
    _write(path, codec, {layer: peaks[layer] for layer in layers if layer in chosen}, keys)
    log.info("The vocoder is %s.", int8_file.summary(GGUFFile(path)))
    log.info("Its worst stretch has %.1f dB, and its hiss is %.1f dB under the speech.", found.worst, found.hiss)
    _warn_unless_faster(codec, GGUFFile(path), clips[0][:_TIMED_FRAMES])
