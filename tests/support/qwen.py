"""Changing generated checkpoints, and looking inside a loaded Qwen3-TTS."""

import json
import shutil

import ml_dtypes  # noqa: F401  (teaches safetensors bfloat16)
import numpy as np
from safetensors.numpy import load_file, save_file

from qtts.families.base import StageClock
from qtts.families.qwen3.frame import FirstCode, Predictor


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


def decibels(samples, reference):
    """How far the error lies below the reference, not counting the reference's constant offset."""
    assert samples.shape == reference.shape
    return 10 * np.log10(np.var(reference, dtype=float) / max(1e-30, np.mean(np.square(samples - reference))))


def begin(tts, text, seed=0, **options):
    synthesizer = tts._synthesizer
    settings = tts._call(text, options, live=False)[0].rules.settings
    return synthesizer.begin(text, settings, np.random.default_rng(seed), StageClock())


def finish(tts, generations, frames):
    """The codes of generations that are stepped as one batch."""
    while running := [each for each in generations if len(each.frames) < frames and not each.ended]:
        tts._synthesizer.step(running, StageClock())
        assert not any(each.error for each in running)
    return [np.array(each.frames) for each in generations]


def forced_logits(tts, text, codes):
    """The talker's logits [frame, id] and the predictor's [frame, group, code], had they drawn these codes."""
    synthesizer, generation = tts._synthesizer, begin(tts, text)
    first, predictor = FirstCode(synthesizer.weights, 1), Predictor(synthesizer.weights, 1, forced=True)
    rows, talker_logits, predictor_logits = generation.unread, [], []
    for index, frame in enumerate(codes):
        hidden = synthesizer.talker.runner.run(rows, [generation.cache] * len(rows))[-1]
        first.hidden[0], predictor.hidden[0], predictor.codes[0] = hidden, hidden, frame
        for program, logits in ((first, talker_logits), (predictor, predictor_logits)):
            synthesizer.team.run(program.program, 1)
            logits.append(program.logits[0].copy())
        rows = predictor.summed + generation.trailing[min(index, len(generation.trailing) - 1)]
    return np.array(talker_logits), np.array(predictor_logits)


def cosines(logits, reference):
    return (logits * reference).sum(-1) / np.linalg.norm(logits, axis=-1) / np.linalg.norm(reference, axis=-1)
