"""moshi's and Wyoming's clients are told when their speech was cut."""

import pytest
from websockets.sync.client import connect

from support import moshi_client
from support.server_clients import moshi_post, refusal, wyoming


@pytest.mark.parametrize("kind", moshi_client.FORMATS)
def test_a_moshi_socket_closes_with_the_reason_for_a_cut(server, kind):
    with connect(moshi_client.address(server, format=kind, max_seq_len=2)) as link:
        link.send("Hi.")
        link.send(moshi_client.EOS)
        assert list(link)
        assert (link.close_code, link.close_reason) == (1000, "finish_reason=limit")


def test_a_segment_that_never_ends_is_told_to_moshi_and_wyoming_clients(server):
    timed = moshi_post(server, max_seq_len=None, return_timestamps=True)
    assert timed.headers["x-qtts-finish-reason"] == "limit"
    events = wyoming(server, "synthesize", text="Hi.")
    assert "error" not in events
    for told in timed.json(), events["audio-stop"]:
        assert (told["finish_reason"], [cut["text"] for cut in told["cuts"]]) == ("limit", ["Hi."])
    with connect(moshi_client.address(server)) as link:
        link.send("Hi.")
        link.send(moshi_client.EOS)
        assert list(link)
        assert link.close_reason == "finish_reason=limit"


def test_speech_that_is_whole_is_not_called_cut(server):
    pause = "[pause:0.2]"
    assert moshi_post(server, text=[pause], max_seq_len=None).headers["x-qtts-finish-reason"] == "end"
    assert wyoming(server, "synthesize", text=pause)["audio-stop"]["finish_reason"] == "end"


@pytest.mark.parametrize("timed", [False, True])
def test_a_moshi_answer_that_is_held_whole_is_bounded(server, timed):
    assert "limit" in refusal(
        moshi_post(server, text=["Hi. [pause:600]"] * 10, return_timestamps=timed, max_seq_len=None)
    )
