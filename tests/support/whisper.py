"""Checking real speech by transcribing it with openai/whisper-base."""

import json
import re
import subprocess
from pathlib import Path

from support.outside import oracle_python


def transcribe(paths):
    """What is said in each English file, of any length. Give all the files at once: each call loads the model.

    Whisper skips sentences that are nearly alike, so use a varied text.
    """
    command = [oracle_python(), "-P", Path(__file__).with_name("whisper_oracle.py"), *paths]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"Whisper failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def words(text):
    return re.findall(r"[^\W_]+", re.sub("['’]", "", text.lower()))


def word_error_rate(expected, heard):
    """Words changed, dropped or added, for each word expected. Case and punctuation do not count."""
    wanted, got = words(expected), words(heard)
    row = list(range(len(got) + 1))
    for index, word in enumerate(wanted, 1):
        above, row = row, [index]
        for place, other in enumerate(got):
            row.append(min(above[place] + (word != other), above[place + 1] + 1, row[-1] + 1))
    return row[-1] / len(wanted)
