"""A call that fails or is dropped leaves nothing behind, and needs no garbage collection for that."""

import asyncio
import contextlib
import gc
import weakref

import psutil
import pytest

import qtts
from qtts.engine.stream import ServerStream
from qtts.model import runtime_of
from support.scripted import scripted_model
from support.server import eventually


class Local:
    """Stands for whatever the caller's frame holds."""


@pytest.fixture(autouse=True)
def no_collection():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def broken_source():
    yield "say3. "
    raise qtts.TextError("The source broke.")


TEXTS = {
    "unknown voice": lambda: iter(["say3. [voice:nobody] say3."]),
    "source": broken_source,
    "generation": lambda: "say3 fail",
    "step": lambda: "say3 crash",
    "vocoder": lambda: "say3 garble",
}


def iterate(tts, text, watch):
    stream, local = tts.stream(text), Local()
    watch(stream, stream._request, local)
    list(stream)


def iterate_async(tts, text, watch):
    async def run():
        stream, local = ServerStream(runtime_of(tts).call(text, {}, live=True, defer=True)), Local()
        watch(stream, stream._request, local)
        with pytest.raises((qtts.Error, RuntimeError)):
            await stream.accepted()
            [chunk async for chunk in stream]

    asyncio.run(run())


@pytest.mark.parametrize("failure", TEXTS)
@pytest.mark.parametrize("consume", [iterate, iterate_async])
def test_a_failed_stream_is_freed_with_its_callers_locals(consume, failure):
    tts, references = scripted_model()[0], []
    with tts:
        with contextlib.suppress(qtts.Error, RuntimeError):
            consume(tts, TEXTS[failure](), lambda *held: references.extend(map(weakref.ref, held)))
        assert len(references) == 3
        eventually(lambda: not any(each() for each in references), 5)


def test_a_dropped_stream_stops_and_is_freed():
    tts, family = scripted_model()
    with tts:
        stream = tts.stream("forever", max_frames=10**5)
        next(stream)
        request = weakref.ref(stream._request)
        del stream
        eventually(lambda: request() is None, 5)
        assert family.settled() < 10**5


def test_closing_during_speech_lets_go_of_the_models_files(pocket_model):
    def interrupt():
        tts = qtts.load(pocket_model())
        stream = tts.stream("This never ends.", max_frames=5000)
        next(stream)
        tts.close()
        with pytest.raises(qtts.ModelError, match="closed while it spoke"):
            list(stream)

    def open_weights():
        return [file for file in psutil.Process().open_files() if file.path.endswith(".gguf")]

    before = len(open_weights())
    interrupt()
    eventually(lambda: len(open_weights()) <= before, 5)
