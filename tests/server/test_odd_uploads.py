"""Recordings with wrong headers, joins and inverted channels, as uploads."""

import numpy as np
import pytest

from qtts.audio.reading import read_recording
from qtts.voices import store
from support.memos import RATE
from support.odd_recordings import CASES, ONCE, SPEECH, likeness
from support.server_clients import client


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_all_the_speech_is_stored(server, case):
    form, files, logged = {"name": "odd", "consent": "mine"}, {"audio_sample": CASES[case]()}, server.log()
    response = client.post(f"{server.url}/v1/audio/voices", data=form, files=files)
    assert response.is_success, response.text
    samples = read_recording(store.find("odd").recording).at(RATE)
    store.remove("odd")
    for each in [samples] if case in ONCE else np.split(samples, [len(SPEECH) - RATE // 5]):
        assert likeness(each) > 0.97
    assert not any(word in server.log().removeprefix(logged) for word in ("Xing", "mpg123", "Note:"))
