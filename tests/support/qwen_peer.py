"""Speaks greedily with qwentts.cpp: `python qwen_peer.py TALKER CODEC REQUEST_JSON RESULT.npz`."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from qwentts_cpp_cpu import QwenTTS


def main(talker, codec, request, result):
    engine = QwenTTS(talker, codec, use_fa=False, cpu_threads=1)
    with tempfile.TemporaryDirectory() as dump:
        samples, _ = engine.synthesize(**json.loads(request), do_sample=False, subtalker_do_sample=False, dump_dir=dump)

        def dumped(name):
            """The rank and the shape come first, as int32."""
            words = np.fromfile(Path(dump, f"{name}.bin"), np.int32)
            return words[1 + words[0] :].view(np.float32).reshape(words[1 : 1 + words[0]])

        np.savez(result, samples=samples, codes=dumped("codes-full"), logits=dumped("talker-logits-prefill"))


if __name__ == "__main__":
    main(*sys.argv[1:])
