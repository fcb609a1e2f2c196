"""Changing generated checkpoints, and looking inside a loaded Qwen3-TTS."""

import json
import shutil

import ml_dtypes  # noqa: F401  (teaches safetensors bfloat16)
import numpy as np
from safetensors.numpy import load_file, save_file

from qtts.families.base import StageClock, Trace

PREDICTOR = "talker.code_predictor.model"
SPIKED_GROUP, SPIKED_UNIT = 3, 70


def edited(checkpoint, folder, edit, file="model.safetensors"):
    """A copy of a checkpoint, after `edit` has changed the dict that one of its files holds."""
    shutil.copytree(checkpoint, folder)
    path = folder / file
    if path.suffix == ".json":
        values = json.loads(path.read_text(encoding="utf-8"))
        edit(values)
        path.write_text(json.dumps(values), encoding="utf-8")
    else:
        tensors = {name: tensor.copy() for name, tensor in load_file(path).items()}
        edit(tensors)
        save_file(tensors, path)
    return folder


def plant_spike(tensors):
    """Give one unit of the predictor's first layer about 130,000 at one position, as the published 0.6B has."""
    # Channel 0 carries that position's mark and nothing else. After the norm the mark is 8, the root of the width.
    tables = [tensors[f"{PREDICTOR}.codec_embedding.{group}.weight"] for group in range(15)]
    for table in (*tables, tensors["talker.model.codec_embedding.weight"]):
        table[:, 0] = 0
    tensors["talker.model.norm.weight"][0] = tensors[f"{PREDICTOR}.layers.0.self_attn.o_proj.weight"][0] = 0
    for table, mark in ((tables[SPIKED_GROUP - 1], 127), (tables[-1], -127)):  # they cancel in the talker's input
        table[:, :32], table[:, 0] = 0, mark
    tensors[f"{PREDICTOR}.layers.0.post_attention_layernorm.weight"][0] = 1
    for part in ("gate", "up"):
        row = tensors[f"{PREDICTOR}.layers.0.mlp.{part}_proj.weight"][SPIKED_UNIT]
        row[:], row[0] = 0, 45.25  # (8 * 45.25) ** 2 = 131,044


def decibels(samples, reference):
    """How far the error lies below the reference, not counting the reference's constant offset."""
    assert samples.shape == reference.shape
    return 10 * np.log10(np.var(reference, dtype=float) / max(1e-30, np.mean(np.square(samples - reference))))


def begin(tts, text, seed=0, **options):
    request = tts._runtime.call(text, options, live=False).request
    random = np.random.default_rng(seed)
    return tts._runtime.synthesizer.begin(text, request.voice, request.rules.settings, random, StageClock())


def finish(tts, generations, frames):
    """The codes of generations that are stepped as one batch."""
    while running := [each for each in generations if len(each.frames) < frames and not each.ended]:
        tts._runtime.synthesizer.step(running, StageClock())
        assert not any(each.error for each in running)
    return [np.array(each.frames) for each in generations]


def forced_logits(tts, text, codes):
    """The talker's logits [frame, id] and the predictor's [frame, group, code], had they drawn these codes."""
    generation = begin(tts, text)
    generation.trace = trace = Trace(codes)
    finish(tts, [generation], len(codes))
    return np.array(trace.predictions["talker"]), np.array(trace.predictions["predictor"])


def cosines(logits, reference):
    return (logits * reference).sum(-1) / np.linalg.norm(logits, axis=-1) / np.linalg.norm(reference, axis=-1)
