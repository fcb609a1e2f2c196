"""The manual's examples run, its commands parse, and its links lead somewhere."""

import argparse
import functools
import importlib
import importlib.util
import re
import shlex
import textwrap
import time
from pathlib import Path

import openai
import pytest
import soundfile
from starlette.testclient import TestClient

import qtts
from qtts.cli import _parser, main
from qtts.models import catalogue
from qtts.runtime import Runtime
from qtts.server.app import application
from qtts.server.service import Service
from qtts.server.settings import Settings
from qtts.terminal import UsageError
from qtts.tools.generated.qwen3 import NAMES
from support.loudspeaker import plug_in
from support.recordings import hum

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^|[|&] +|bin/)(qtts +[^|&#\n]*|python3? -m qtts[^|&#\n]*)", re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    return [textwrap.dedent(code) for kind, code in FENCE.findall(page.read_text("utf-8")) if kind in languages]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


@pytest.fixture
def stand_ins(qwen_model, monkeypatch, tmp_path):
    """Tiny generated models under the catalogue's names, cut short since they never end, and a recording."""
    load, call, loaded = qtts.load, Runtime.call, []

    def load_tiny(name, **options):
        loaded.append(load(qwen_model(NAMES[name]), **options))
        return loaded[-1]

    def client(**settings):
        app = application(Service({"qwen3-0.6b": load_tiny("qwen3-0.6b")}, Settings()))
        return real_client(**settings, http_client=TestClient(app))

    real_client = openai.OpenAI
    monkeypatch.setattr(openai, "OpenAI", client)  # it talks to the server in this process, through no socket
    monkeypatch.setattr(qtts, "load", load_tiny)
    monkeypatch.setattr(
        Runtime, "call", lambda self, text, given, **rest: call(self, text, {**given, "max_frames": 2}, **rest)
    )
    plug_in(monkeypatch)
    monkeypatch.chdir(tmp_path)
    Path("book.txt").write_text('# One\n\n"Come in," she said.\n\n# Two\n\nHe did.')
    soundfile.write("me.m4a", hum(), 24000, format="WAV")
    yield loaded
    for model in loaded:
        model.close()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, stand_ins, qwen_model):
    for name, rest in re.findall(r"^qtts export (\S+) (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        assert main(["export", str(qwen_model(NAMES[name])), *rest.split()]) == 0
    names, examples = {}, blocks(page, "python")
    for code in examples:
        exec(compile(code, page.name, "exec"), names)
    assert stand_ins
    for name in re.findall(r'(?:save|write|write_to_file)\("(\w+\.(?:wav|mp3))"(?:\)|, np)', "".join(examples)):
        assert soundfile.read(name)[0].any()


def test_the_assistant_speaks_and_can_be_interrupted(stand_ins, capsys):
    names = {"qtts": qtts}
    exec(*[code for code in blocks(ROOT / "docs" / "library.md", "python") if "barge_in" in code], names)
    assert names["history"][-1]["content"] == capsys.readouterr().out.strip() == "Let me look that up."

    def interrupted(earlier):
        yield "Let me "
        while names["speaking"] == earlier:  # tokens are read from the moment that the stream is made
            time.sleep(0.01)
        names["barge_in"]()
        yield "look."

    with qtts.load("qwen3-0.6b") as tts:
        names["answer"](tts, interrupted(list(names["speaking"])))
    assert names["history"][-1]["content"] == ""


def needing_nothing(parser):
    for action in parser._actions:
        action.required = False
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                needing_nothing(inner)
    return parser


@functools.cache
def parser_of(module, is_whole):
    assert importlib.util.find_spec(module), f"there is no {module}"
    make = _parser if module == "qtts" else getattr(importlib.import_module(module), "_parser", None)
    return make and (make() if is_whole else needing_nothing(make()))


def check_command(line, *, is_whole):
    """Prose may name a command without its arguments. A synopsis is read with all that is optional."""
    line = re.sub(r"\b(N|X|SECONDS|DB)\b", "1", re.sub(r"[][]", "", line.replace("[load flags]", "")))
    words = shlex.split(line.partition(" >")[0])
    module, arguments = ("qtts", words[1:]) if words[0] == "qtts" else (words[2], words[3:])
    if (parser := parser_of(module, is_whole)) and "--help" not in arguments and "--version" not in arguments:
        parser.parse_args(arguments)


@each_page
def test_commands_parse(page):
    for line in COMMAND.findall("".join(blocks(page, "sh", "ini"))):
        check_command(line, is_whole=True)
    for span in re.findall(r"`([^`]+)`", prose(page)):
        for line in COMMAND.findall(span.replace("\n", " ")):
            if line != "qtts resume":  # the signature of a resume file
                check_command(line, is_whole=False)
    named = re.findall(r"(?:-m |pull |`)((?:qwen3-\d|kyutai-\d)[\w.-]*\w)", page.read_text("utf-8"))
    assert set(named) <= set(catalogue.entries())


@pytest.mark.parametrize("line", ["qtts speak --loud", "echo Hi | qtts sing", ".venv/bin/qtts pull  # which?"])
def test_a_wrong_command_would_be_found(line):
    with pytest.raises(UsageError):
        check_command(*COMMAND.findall(line), is_whole=True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", re.sub(r"`[^`]+`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_changelog_and_the_command_name_this_version(capsys):
    assert re.findall(r"^## (.*)", prose(ROOT / "CHANGELOG.md"), re.MULTILINE)[0] == qtts.__version__
    with pytest.raises(SystemExit):
        _parser().parse_args(["--version"])
    assert capsys.readouterr().out == f"qtts {qtts.__version__}\n"
