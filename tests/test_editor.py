"""What an editor shows of the library: types and docstrings."""

import dataclasses
import doctest
import inspect
import os
import re
import subprocess
import sys
import typing

import pytest
import soundfile

import qtts
from qtts.families import families
from qtts.options import COMMON_OPTIONS, FAMILY_OPTIONS, LOAD_OPTIONS, MODEL_OPTIONS
from qtts.runtime import Runtime
from qtts.tools.generated.qwen3 import NAMES
from support.loudspeaker import plug_in
from support.outside import ROOT
from support.recordings import hum

SPEECH_OPTIONS = COMMON_OPTIONS | MODEL_OPTIONS | FAMILY_OPTIONS
START = """\
import io
import sys
from pathlib import Path
from typing import assert_type

import numpy as np

import qtts

tts = qtts.load("qwen3-0.6b")
speech = tts.speak("Hi.")
"""
GOOD = f"""\
qtts.load(Path("a"), threads=2, kv_cache="q8", codec=Path("b"), providers="CPUExecutionProvider")
qtts.load("a", providers=["CPUExecutionProvider", ("CUDAExecutionProvider", {{"device_id": 0}})])
qtts.load("a", {", ".join(f"{name}=None" for name in LOAD_OPTIONS)})
tts.speak("Hi.", {", ".join(f"{name}=None" for name in SPEECH_OPTIONS)})
tts.speak(["Hi.", qtts.FLUSH], voice=tts.clone("a.wav"), speed=2, latency="lowest", replace={{"a": "b"}}, raw=False)
tts.speak("Hi.", voice=["ryan", Path("a.wav"), b"", qtts.Voice([1.0])], seed=np.int64(1), top_p=np.float32(1))
tts.stream("Hi.", live=False, cfg_alpha=1.5, flow_steps=2, predictor_top_k=5).play()
shared: qtts.SpeechOptions = {{"voice": "ryan"}}
items: list[qtts.BatchItem] = [{{"text": "Hi.", "seed": 1}}]
assert_type(tts.speak_batch(items, **shared), list[qtts.Speech])
assert_type(tts.speak_batch(["Hi.", {{"text": "Hi.", "speed": 2}}], return_errors=False), list[qtts.Speech])
assert_type(tts.speak_batch(["Hi."], return_errors=True), list[qtts.Speech | qtts.Error])
assert_type(tts.speak_batch(["Hi."], return_errors=bool(items)), list[qtts.Speech | qtts.Error])
assert_type(speech.to_bytes("opus", sample_rate=16000), bytes)
speech.save(io.BytesIO(), format="m4a")
speech.save(sys.stdout.buffer)
speech.save(Path("a.wav"))
"""
BAD = """\
qtts.load("a", thraeds=2)
qtts.load("a", threads=1.5)
tts.speak("Hi.", vioce="x")
tts.speak("Hi.", voice=3)
tts.speak("Hi.", speed="fast")
tts.speak("Hi.", threads=2)
tts.stream("Hi.", latency="low")
tts.astream("Hi.", cfg_alpha="2")
tts.speak_batch(["Hi."], vioce="x")
tts.speak_batch([{"text": "Hi.", "vioce": "x"}])
tts.speak_batch([{"voice": "x"}])
tts.speak_batch(["Hi."], return_errors=True)[0].save("a.wav")
speech.to_bytes("wma")
speech.save(io.StringIO())
"""


@pytest.mark.slow
def test_mypy_rejects_each_slip_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    script = START + GOOD + BAD
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "script.py"]
    result = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "MYPYPATH": str(ROOT)}, capture_output=True, text=True
    )
    numbers = {int(number) for number in re.findall(r"^script\.py:(\d+): error", result.stdout, re.MULTILINE)}
    assert [script.splitlines()[number - 1] for number in sorted(numbers)] == BAD.splitlines(), result.stdout


def public():
    """Each public name and its object, with the methods and properties that qtts gives its classes."""
    found = {}
    for name in qtts.__all__:
        found[name] = value = getattr(qtts, name)
        if inspect.isclass(value) and not issubclass(value, dict | Exception):
            for member, inner in inspect.getmembers(value):
                if not member.startswith("_") and (callable(inner) or isinstance(inner, property)):
                    found[f"{name}.{member}"] = inner
    return found


def test_every_public_name_has_a_docstring():
    def is_written(name, value):
        return value.__doc__ and not value.__doc__.startswith(f"{name}(")  # a dataclass makes one of its signature

    assert [name for name, value in public().items() if not is_written(name, value)] == []


def test_every_field_is_described():
    for name, value in public().items():
        if dataclasses.is_dataclass(value):
            described = re.findall(r"^ +([\w, ]+): ", value.__doc__, re.MULTILINE)
            assert ", ".join(described) == ", ".join(field.name for field in dataclasses.fields(value)), name


def test_functions_list_their_options_and_have_an_example():
    functions = {name: value for name, value in public().items() if inspect.isfunction(value)}
    with_options = [name for name, value in functions.items() if "options" in inspect.signature(value).parameters]
    assert {"load", "Model.speak", "Model.stream", "Model.astream", "Model.speak_batch"} <= set(with_options)
    for name in with_options:
        text = " ".join(functions[name].__doc__.split())
        assert ">>> " in text
        for option in (LOAD_OPTIONS if name == "load" else SPEECH_OPTIONS).values():
            assert f"{option.name}: {option.help}" in text


def test_the_types_hold_every_option_that_a_family_has():
    assert set(typing.get_type_hints(qtts.SpeechOptions)) == set(SPEECH_OPTIONS)
    assert {option for family in families().values() for option in family.options} == set(FAMILY_OPTIONS.values())


def test_none_is_the_default_for_any_speech_option(qwen_model):
    with qtts.load(qwen_model()) as tts:
        options = dict.fromkeys(SPEECH_OPTIONS) | {"max_frames": 1}
        assert tts.speak("Hello.", **options).samples.any()


def test_the_examples_run(qwen_model, tmp_path, monkeypatch):
    """On tiny generated models, cut short since they never end, and with no sound device."""
    load, call = qtts.load, Runtime.call
    examples = {"qtts": qtts.__doc__} | {name: value.__doc__ for name, value in public().items()}
    monkeypatch.setattr(qtts, "load", lambda name, **options: load(qwen_model(NAMES[name]), **options))
    monkeypatch.setattr(
        Runtime, "call", lambda self, text, given, **rest: call(self, text, {**given, "max_frames": 2}, **rest)
    )
    device = plug_in(monkeypatch)
    monkeypatch.chdir(tmp_path)
    soundfile.write("me.m4a", hum(), 24000, format="WAV")
    (tmp_path / "book.txt").write_text("A very short book.")
    names = {}
    for name, text in examples.items():
        for example in doctest.DocTestParser().get_examples(text):
            exec(compile(example.source, name, "exec"), names)
    names["tts"].close()
    assert device.opened.heard and soundfile.read("hello.wav")[0].any()
