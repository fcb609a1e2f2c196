import asyncio
import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qtts
from qtts.engine.delivery import Delivery
from qtts.options import LoadOptions
from qtts.text.plan import TextRules
from support.scripted import FRAME, Scripted, scripted_model, segments

SETUPS = [{}, {"threads": 1}, {"threads": 4}, {"chunk_frames": 0}, {"chunk_frames": 1}, {"chunk_frames": 256}]
TEXTS = [f"say{3 + 7 * number % 40}" for number in range(20)]


def joined(chunks):
    return np.concatenate([chunk.samples for chunk in chunks])


def engine_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("qtts-")}


def eventually(condition):
    for _ in range(1000):
        if condition():
            return True
        time.sleep(0.01)
    return False


@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_every_setup_gives_the_same_speech_in_order(setup):
    expected = scripted_model()[0].speak(segments(*TEXTS), seed=5)
    assert [segment.text for segment in expected.segments] == TEXTS
    tts, family = scripted_model(**setup)
    chunks = list(tts.stream(segments(*TEXTS), seed=5))
    assert np.array_equal(joined(chunks), expected.samples)
    assert np.array_equal(tts.speak(segments(*TEXTS), seed=5).samples, expected.samples)
    assert [chunk.start for chunk in chunks] == pytest.approx(
        np.cumsum([0, *(len(c.samples) / 1000 for c in chunks)])[:-1]
    )
    assert [chunk.segment.text for chunk in chunks if chunk.segment] == TEXTS
    assert [word.text for chunk in chunks for word in chunk.words] == TEXTS
    assert max(family.chunks) <= (setup.get("chunk_frames") or 4)
    assert threading.current_thread() not in family.decoding_threads


def test_segments_and_calls_share_steps_but_not_randomness():
    tts, family = scripted_model()
    family.may_step.clear()
    streams = [tts.stream("say30", seed=seed) for seed in (1, 1, 2)]
    family.settled()
    family.may_step.set()
    first, same, other = (joined(stream) for stream in streams)
    assert max(family.widths) == 3
    assert np.array_equal(first, same) and not np.array_equal(first, other)
    one, two = tts.speak(segments("say30", "say30"), seed=1).segments
    assert np.array_equal(one.codes, tts.speak("say30", seed=1).segments[0].codes)
    assert not np.array_equal(one.codes, two.codes)


def test_a_file_runs_at_full_width():
    tts, family = scripted_model()
    family.may_step.clear()
    with tts.stream(segments(*["say200"] * 6), live=False):
        family.settled()
        family.may_step.set()
        family.settled()
        assert max(family.widths) == 4


@pytest.mark.parametrize("threads", [4, 16])
def test_a_file_can_keep_every_core_decoding(threads):
    family = Scripted(max_batch=16)
    tts = qtts.Model(family, LoadOptions.parse({"threads": threads}), TextRules())
    family.may_decode.clear()
    try:
        stream = tts.stream(segments(*["say9"] * 16), live=False)
        # The vocoder's pool has half of the threads less one, and each call brings one of its own.
        assert eventually(lambda: family.decoding == threads - (threads // 2 - 1))
    finally:
        family.may_decode.set()
    assert len(joined(stream)) == 16 * 9 * FRAME


@pytest.mark.parametrize("part", ["_collect", "_publish", "policy._choose", "policy._learn_pace"])
def test_a_fault_in_the_engine_fails_its_calls_and_no_later_one(part, monkeypatch):
    tts, _ = scripted_model()
    *owner, name = part.split(".")
    with monkeypatch.context() as patch:
        patch.setattr(
            tts._runtime.scheduler.policy if owner else tts._runtime.scheduler, name, lambda *arguments: 1 / 0
        )
        for stream in [tts.stream("say9") for _ in range(3)]:
            with pytest.raises(ZeroDivisionError):
                list(stream)
    assert len(tts.speak("say3").samples) == 3 * FRAME


@pytest.mark.parametrize("latency", ["smooth", "lowest"])
def test_a_slow_machine_holds_a_sentence_unless_told_not_to(latency):
    tts, family = scripted_model()
    costs = tts._runtime.scheduler.policy.costs
    costs.step.learn(1, 60), costs.step.learn(1, 60)
    costs.step.learn = lambda *measurement: None  # so that it goes on expecting a minute for each frame
    family.steps_left = threading.Semaphore(10)
    stream = tts.stream("say20", latency=latency)
    try:
        family.settled()
        assert (stream._delivery.poll() is None) == (latency == "smooth")
    finally:
        family.steps_left.release(99)
    assert list(stream)[-1].segment.end == pytest.approx(20 * 0.08)


def test_latency_is_checked():
    with pytest.raises(qtts.OptionError, match="smooth or lowest"):
        scripted_model()[0].stream("say1", latency="low")


def test_a_live_stream_widens_once_audio_is_in_hand():
    tts, family = scripted_model()
    chunks = list(tts.stream(segments(*["say200"] * 6)))
    assert len(chunks[0].samples) <= 2 * FRAME
    assert family.widths[0] == 1 and max(family.widths) == 4


def test_a_stalled_vocoder_holds_generation_back():
    tts, family = scripted_model()
    family.may_decode.clear()
    with tts.stream("forever", raw=True):
        assert 0 < family.settled() <= 64
        family.may_decode.set()


def test_sequential_decoding_waits_for_the_end():
    tts, family = scripted_model(chunk_frames=0)
    family.may_decode.clear()
    with tts.stream("say250"):
        assert family.settled() == 251
        family.may_decode.set()


def test_a_slow_listener_holds_back_only_its_own_stream():
    tts, family = scripted_model()
    endless = (piece for _ in iter(int, 1) for piece in segments("say50"))
    stream = tts.stream(endless)
    next(stream)
    ahead = family.settled()
    assert ahead <= 8 * 51 and len(family.begun) <= 8
    assert len(tts.speak("say20").samples) == 20 * FRAME
    for _ in range(500):
        next(stream)
    assert family.settled() > ahead + 21


def test_a_stream_keeps_no_audio_that_it_handed_over():
    tts, _ = scripted_model()
    stream = tts.stream("say200")
    samples = [next(stream).samples for _ in range(5)]
    references = [weakref.ref(each if each.base is None else each.base) for each in samples]
    del samples
    assert eventually(lambda: not any(reference() is not None for reference in references))


@pytest.mark.parametrize("leave", ["break", "cancel", "drop", "interrupt"])
def test_leaving_stops_the_work(leave, monkeypatch):
    tts, family = scripted_model()
    stream = tts.stream("forever", raw=True)
    next(stream)
    family.may_step.clear()
    before = family.settled()
    if leave == "break":
        for _ in stream:
            break
        before = sum(family.widths)
    elif leave == "cancel":
        ThreadPoolExecutor(1).submit(stream.cancel).result()
        (last,) = stream
        assert last.segment.finish == "cancelled"
        assert len(last.segment.codes) * FRAME == round(last.segment.end * 1000)
    elif leave == "interrupt":
        monkeypatch.setattr(stream._delivery, "poll", lambda: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            next(stream)
    else:
        del stream
    family.may_step.set()
    assert family.settled() <= before + 1
    assert family.aborts == 1
    assert eventually(lambda: not any(thread.name == "qtts-text" for thread in engine_threads()))


@pytest.mark.parametrize(
    ("text", "error"), [("fail", qtts.ModelError), ("garble", qtts.ModelError), ("crash", RuntimeError)]
)
def test_an_error_on_either_thread_reaches_the_caller(text, error):
    tts, _ = scripted_model()
    with pytest.raises(error, match=text[:4]):
        list(tts.stream(f"say9 {text} say9"))
    assert len(tts.speak("say3").samples) == 3 * FRAME


def test_an_error_of_the_text_source_reaches_the_caller():
    def pieces():
        yield "say3"
        raise ConnectionError("source")

    with pytest.raises(ConnectionError, match="source"):
        scripted_model()[0].speak(pieces())


def test_ctrl_c_just_after_the_lock_is_taken_holds_up_no_other_thread(monkeypatch):
    tts = scripted_model()[0]
    lock = tts._runtime.scheduler.changed

    def interrupted(delivery):
        lock.acquire()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Delivery, "poll", interrupted)
        tts.speak("say3")
    with pytest.raises(RuntimeError, match="un-acquired"):
        lock.release()


@pytest.mark.parametrize("then", [lambda tts, stream: list(stream), lambda tts, stream: tts.close()])
def test_a_lock_that_ctrl_c_left_held_blocks_neither_speaking_nor_closing(then):
    (tts, family), done = scripted_model(), threading.Event()
    family.may_step.clear()
    stream = tts.stream("say3")

    def caller():
        tts._runtime.scheduler.changed.acquire()
        family.may_step.set()
        then(tts, stream)
        done.set()

    threading.Thread(target=caller, daemon=True).start()
    assert done.wait(30)


def test_cancelling_or_failing_one_call_leaves_the_others():
    tts, _ = scripted_model()
    expected = tts.speak("say120", seed=3).samples
    doomed, kept = tts.stream("forever"), tts.stream("say120", seed=3)
    next(doomed)
    doomed.cancel()
    items = ["say5 fail", {"text": "say120", "seed": 3}, " ", {"text": "say1", "colour": 1}, {"seed": 1}]
    results = tts.speak_batch(items, return_errors=True)
    assert [type(each) for each in results] == [
        qtts.ModelError,
        qtts.Speech,
        qtts.TextError,
        qtts.OptionError,
        qtts.TextError,
    ]
    assert np.array_equal(results[1].samples, expected) and np.array_equal(joined(kept), expected)
    with pytest.raises(qtts.TextError):
        tts.speak_batch(items[1:])


def test_a_long_batch_and_many_threads():
    tts, _ = scripted_model()
    batch = tts.speak_batch(TEXTS, seed=2)
    with ThreadPoolExecutor(8) as pool:
        alone = list(pool.map(lambda text: tts.speak(text, seed=2), TEXTS))
    assert all(np.array_equal(one.samples, other.samples) for one, other in zip(batch, alone, strict=True))


def test_the_asyncio_form():
    tts, _ = scripted_model()

    async def pieces():
        for piece in segments(*TEXTS):
            await asyncio.sleep(0)
            yield piece

    async def listen(text):
        return joined([chunk async for chunk in tts.astream(text, seed=4)])

    async def both():
        return await asyncio.gather(listen(pieces()), listen(segments(*TEXTS)))

    expected = tts.speak(segments(*TEXTS), seed=4).samples
    assert all(np.array_equal(each, expected) for each in asyncio.run(both()))


@pytest.mark.parametrize("how", ["close", "drop"])
def test_a_model_takes_its_threads_with_it(how):
    gc.collect()
    before = engine_threads()
    tts, _ = scripted_model()
    stream = tts.stream("forever", raw=True)
    if how == "close":
        tts.close()
        with pytest.raises(qtts.ModelError, match="closed"):
            list(stream)
        with pytest.raises(qtts.ModelError, match="closed"):
            tts.speak("say1")
    else:
        del tts
        assert len(next(stream).samples)
        del stream
    assert eventually(lambda: engine_threads() <= before)
