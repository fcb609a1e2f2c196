"""Teaches a generated checkpoint some sentences by heart, in place: `python taught_oracle.py CASE.json RESULTS.npz`.

This needs torch, and imports nothing of qtts. The prompts, the word machine and the forward passes are the official
packages', so a model that qtts drives in another way does not say what it has learnt.
"""

import itertools
import json
import os
import sys
from pathlib import Path
from unittest import mock

os.environ |= {"NO_TORCH_COMPILE": "1", "HF_HUB_OFFLINE": "1"}

import numpy as np
import torch
from moshi.models.loaders import get_mimi
from safetensors.torch import load_file, save_file
from torch.nn.functional import cross_entropy, pad
from torch.nn.utils.rnn import pad_sequence

BOOKS, CODES, FRAME = 16, 2048, 1920
NOTHING = -1


def frames_in(samples):
    return -(-len(samples) // FRAME)


@torch.no_grad()
def encode(mimi, samples, frames, lead=0):
    """[frames, books], with `lead` frames of silence first and as many as it takes last."""
    padded = pad(torch.from_numpy(samples), (lead * FRAME, (frames - lead) * FRAME - len(samples)))
    return mimi.encode(padded[None, None])[0].T


def with_slips(codes):
    """Some codes at random, so that the model learns to go on after it has drawn a wrong one."""
    slips = (torch.rand(codes.shape) < 0.05) & (codes != NOTHING)
    return torch.where(slips, torch.randint(CODES, codes.shape), codes)


def train(parameters, loss_of, steps):
    optimizer = torch.optim.Adam(parameters, betas=(0.9, 0.9), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps, cycle_momentum=False)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        schedule.step()


def save(path, trained):
    save_file({name: values.bfloat16().contiguous() for name, values in trained.items()}, path, {"format": "pt"})


def pace_words(official, text, frames):
    """Each step's choice, pad or new word, and the text token that follows from it. Words share the time by length."""
    machine, tokens = official.machine, official.machine.token_ids
    entries = official.prepare_script([text], padding_between=1)
    letters = np.cumsum([0] + [len(entry.text) + 1 for entry in entries])
    starts, state, steps = letters / letters[-1] * frames, machine.new_state(entries), []
    for step in itertools.count():
        if state.end_step is not None and step == state.end_step + official.delay_steps + official.final_padding:
            break
        is_due = state.end_step is None and step >= starts[len(state.transcript)]
        choice = tokens.new_word if is_due else tokens.pad
        steps.append((choice, machine.process(step, state, choice)[0]))
    assert state.end_step >= frames, f"The model would have to end before the last word of {text!r} is over."
    return torch.tensor(steps), state.end_step


def teach_kyutai(folder, mimi, lessons, steps):
    from kyutai_oracle import load

    official = load(folder, BOOKS)
    lm, delay, click = official.lm, official.delay_steps, 2
    rows, taught = [], []
    for text, samples in lessons:
        words, end = pace_words(official, text, frames_in(samples))
        codes = encode(mimi, samples, len(words) - delay, lead=click)
        rows.append(torch.cat([words, pad(codes, (0, 0, delay, 0), value=NOTHING)], dim=1))
        taught.append(codes[click : click + end])
    batch = pad_sequence(rows, batch_first=True, padding_value=NOTHING).transpose(1, 2)
    choices, text, codes = batch[:, 0], batch[:, 1:2], batch[:, 2:]
    voice = official.make_condition_attributes(sorted((folder / "voices").glob("alba*")), 2.0)
    with torch.no_grad():
        conditions = lm.condition_provider(lm.condition_provider.prepare([voice] * len(lessons)))
        summed, crossed = lm.fuser.get_sum(conditions), lm.fuser.get_cross(conditions)

    # What each step produces, and so the next one reads. Only the steps that make audio go through the depformer.
    delayed = torch.stack([codes[:, book].roll(late, 1) for book, late in enumerate(lm.delays[1:])], dim=1)
    delayed[:, :, :delay] = NOTHING
    sounding = delayed[:, 0] != NOTHING
    targets = delayed.transpose(1, 2)[sounding]
    starting = torch.arange(delayed.shape[2]) <= torch.tensor(lm.delays)[:, None]

    def loss():
        produced = torch.cat([text, with_slips(delayed)], dim=1)
        read = torch.where(starting, lm._get_initial_token(), produced.roll(1, 2))
        hidden, text_logits = lm.forward_text(read, summed, crossed)
        logits = lm.forward_depformer_training(produced.transpose(1, 2)[sounding][..., None], hidden[sounding][:, None])
        audio = cross_entropy(logits.flatten(0, 2), targets.flatten(), ignore_index=NOTHING)
        return audio + cross_entropy(text_logits.flatten(0, 2), choices.flatten(), ignore_index=NOTHING)

    train(lm.parameters(), loss, steps)
    save(folder / json.loads((folder / "config.json").read_text())["moshi_name"], lm.state_dict())
    return taught


class Prompted(Exception):
    """Carries what the official code was about to generate from."""


def qwen_prompt(official, text):
    def stop(inputs_embeds, tts_pad_embed, **_):
        raise Prompted(inputs_embeds[0].clone(), tts_pad_embed[0].clone())

    with mock.patch.object(official.model.talker, "generate", stop):
        try:
            official.generate_custom_voice(text, "ryan", "auto")
        except Prompted as prompted:
            return prompted.args


def teach_qwen3(folder, mimi, lessons, steps):
    from qwen_oracle import load

    official = load(str(folder))
    talker, predictor = official.model.talker, official.model.talker.code_predictor
    tables = [talker.get_input_embeddings(), *predictor.get_input_embeddings()]
    taught = [encode(mimi, samples, frames_in(samples)) for _, samples in lessons]
    prompts, text_pads = zip(*(qwen_prompt(official, text) for text, _ in lessons), strict=True)
    codes, lengths = torch.cat(taught), list(map(len, taught))
    first_codes = torch.cat([pad(each[:, 0], (0, 1), value=talker.config.codec_eos_token_id) for each in taught])

    def loss():
        embedded = torch.stack([table(book) for table, book in zip(tables, with_slips(codes).T, strict=True)], dim=1)
        frames = (embedded.sum(1) + text_pads[0]).split(lengths)
        rows = pad_sequence([torch.cat(pair) for pair in zip(prompts, frames, strict=True)], batch_first=True)
        states = talker.model(inputs_embeds=rows, use_cache=False).last_hidden_state
        hidden = [state[len(prompt) - 1 :][: n + 1] for state, prompt, n in zip(states, prompts, lengths, strict=True)]
        inputs = torch.cat([torch.cat([each[:-1] for each in hidden])[:, None], embedded[:, :-1]], dim=1)
        logits = predictor.forward_finetune(inputs_embeds=inputs, use_cache=False).logits
        first = cross_entropy(talker.codec_head(torch.cat(hidden)), first_codes)
        return first + cross_entropy(logits.flatten(0, 1), codes[:, 1:].flatten())

    train(talker.parameters(), loss, steps)
    save(folder / "model.safetensors", load_file(folder / "model.safetensors") | talker.state_dict(prefix="talker."))
    return taught


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # a sure model's small probabilities would slow every step
    case = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    recordings = np.load(case["recordings"]).values()
    teach = {"kyutai": teach_kyutai, "qwen3": teach_qwen3}[case["family"]]
    mimi = get_mimi(case["mimi"], num_codebooks=BOOKS)
    taught = teach(Path(case["checkpoint"]), mimi, list(zip(case["texts"], recordings, strict=True)), case["steps"])
    np.savez(sys.argv[2], *(codes.int().numpy() for codes in taught))
