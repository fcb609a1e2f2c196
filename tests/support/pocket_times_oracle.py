"""Word times from pocket-tts-timestamped 1.4.0: `python pocket_times_oracle.py CASES.json RESULTS.npz`.

A case's result is the first frame of each word that was reached, and the frame after its last. The frames that the
case names as `silent` count as that, since generated weights never pause.
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from pocket_tts_timestamped import TTSModel
from pocket_tts_timestamped.models import tts_model


def times(case):
    model, made, heard = TTSModel.load_model(config=case["config"]), [], iter(range(10**6))
    draws, generate = torch.from_numpy(np.load(case["draws"])), model._autoregressive_generation

    def normal(noise, mean, std):
        noise.copy_(draws[len(made)] * std)

    def counting(state, cap, after, queue, *others, **named):
        def put(item):
            made.extend([item] if isinstance(item, tuple) else [])
            queue.put(item)

        generate(state, cap, after, SimpleNamespace(put=put), *others, **named)

    with (
        mock.patch.object(torch.nn.init, "normal_", normal),
        mock.patch.object(model, "_autoregressive_generation", counting),
        mock.patch.object(tts_model, "is_voiced", lambda audio: next(heard) not in case["silent"]),
    ):
        result = model.generate_audio_with_timestamps(
            model.get_state_for_audio_prompt(Path(case["voice"])), case["text"]
        )
    return np.rint(np.array([(word.start_time, word.end_time) for word in result.words]) * 12.5).astype(int)


if __name__ == "__main__":
    cases = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    np.savez(sys.argv[2], **{name: times(case) for name, case in cases.items()})
