"""Every example in the manual runs, on tiny generated models, and every link leads somewhere."""

import argparse
import contextlib
import dataclasses
import functools
import importlib
import io
import itertools
import re
import shlex
import shutil
import sys
import textwrap
import time
from pathlib import Path

import openai
import pytest
import soundfile
from starlette.testclient import TestClient

import qtts
from qtts.cli import _parser, main, settings
from qtts.models import catalogue
from qtts.models.install import install, install_as
from qtts.models.locate import locate
from qtts.runtime import Runtime
from qtts.server.app import application
from qtts.terminal import UsageError
from qtts.tools.generated.qwen3 import NAMES
from support import epub
from support.hub import empty_home, serving
from support.loudspeaker import plug_in
from support.piper import write_voice
from support.recordings import hum

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
PREFIX = re.compile(r"^(sudo (-u \w+ )?)?([A-Z_]+=\S+ )*(\S*/bin/)?")
# The commands that calibrate, verify, convert or design, and those that use what they made.
SLOW = re.compile(r"qtts .*(verify|--quant|--vocoder|my-model|remove mine|narrator)")
ELSEWHERE = {  # the commands that cannot run here, and where each is checked
    r"python3 -m venv |pip install |pytest |\.ci/|\. \S+/variables": "the steps of .ci/run",
    r"pip (wheel|download) ": ".ci/install builds the wheel, and .ci/platforms.py resolves it for a Pi",
    r"qtts bench|python -m qtts\.tools\.": "their flags here, and their work in tests/tools",
    r"spd-say |sh -c 'spd-say |killall -HUP speech-dispatcher": "tests/speechd/test_desktop.py, but for the clipboard",
    r"apt install ": ".ci/run installs the packages for sound",
    r"pipx |useradd |systemctl |pkill |'\$OutputEncoding' ": "nowhere, since they change the system or need another",
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return [(kind, textwrap.dedent(code)) for kind, code in FENCE.findall(page.read_text("utf-8"))]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def commands(script):
    """The words of each command of a script, without its sudo, its variables or its program's folder."""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(re.sub(r'^eval "\$\((.*)\)"', r"\1", line), comments=True)
        for is_operator, command in itertools.groupby(words, lambda word: word in ("|", "&&")):
            if not is_operator:
                yield PREFIX.sub("", shlex.join(command))


def has_sound(file):
    return soundfile.read(file)[0].any()


@pytest.fixture(scope="module")
def models(tmp_path_factory, qtts_home, qwen_checkpoint, qwen_model, pocket_model, kyutai_model):
    """A home with tiny models under the catalogue's names. Each is loaded once, and cut short since it never ends."""
    folder, loaded = tmp_path_factory.mktemp("manual"), {}
    load, call, speak, close = qtts.load, Runtime.call, qtts.Model.speak, qtts.Model.close

    def load_once(model, **options):
        path = locate(model)
        if not catalogue.lookup(path.name) or options:
            return load(path, **options)
        files = frozenset((file, file.stat().st_mtime_ns) for file in path.iterdir())
        if files not in loaded:
            loaded[files] = load(path)
        return loaded[files]

    def call_briefly(self, text, given, **rest):
        if any(option.name == "max_frames" for option in self.description.options):
            given = {**given, "max_frames": 2}
        return call(self, text, given, **rest)

    def speak_or_design(self, text, **options):
        """A described voice is kept only if its sample ends, and is long enough for its words."""
        speech = speak(self, text, **options)
        if "instruct" not in options:
            return speech
        return dataclasses.replace(speech, samples=hum(len(text) / 16), segments=())

    with pytest.MonkeyPatch.context() as patch, serving(patch) as hub:
        empty_home(patch, folder / "home", qtts_home)
        default, (piper,) = catalogue.lookup("qwen3-0.6b"), catalogue.collections()
        for revision in (default.revision, "main"):
            hub.publish(default.repository, revision, qwen_checkpoint())
        write_voice(folder / "piper", "de_DE-thorsten-medium", language="German")
        hub.publish(piper.repository, piper.revision, folder / "piper")
        install(default.name, "f32")
        sources = {name: qwen_model(NAMES[name]) for name in ("qwen3-0.6b-base", "qwen3-1.7b", "qwen3-1.7b-design")}
        sources |= {"pocket": pocket_model(), "kyutai-1.6b": kyutai_model()}
        sources["piper-ljspeech"] = write_voice(folder / "piper", "en_US-ljspeech-medium")
        for name, source in sources.items():
            install_as(str(source), name)
        patch.setattr(qtts, "load", load_once)
        patch.setattr(qtts.Model, "close", lambda self: self in loaded.values() or close(self))
        patch.setattr(Runtime, "call", call_briefly)
        patch.setattr(qtts.Model, "speak", speak_or_design)
        yield folder / "home"
    for model in loaded.values():
        model.close()


class Reader:
    """Follows a page from top to bottom, in this process. No server of qtts opens a socket."""

    def __init__(self, monkeypatch, capture, home):
        self.monkeypatch, self.capture, self.home = monkeypatch, capture, home
        self.names, self.piped, self.web = {}, b"", None

    async def listen(self, service, *sockets):
        self.web = TestClient(application(service), "http://127.0.0.1:8080", client=("127.0.0.1", 1))

    def follow(self, kind, code, slow=False):
        if kind == "python":
            exec(code, self.names)
            assert all(map(has_sound, re.findall(r'(?:save|write|write_to_file)\("(\w+\.(?:wav|mp3))"', code)))
        elif kind == "toml":
            settings.path().write_text(code)
            shutil.copy("words.txt", settings.path().parent)
            self.run("qtts speak nginx --dry-run")
            assert b"engine x" in self.piped
            settings.path().unlink()
        elif kind == "ini":
            self.follow("sh", *re.findall(r"^ExecStart=(.*)", code, re.MULTILINE))
        elif kind:  # a block of no language is a diagram
            assert kind in ("sh", "powershell")
            for command in commands(code):
                if slow or not SLOW.match(command):
                    self.run(command)

    def run(self, command):
        program, *arguments = shlex.split(command)
        if any(re.match(pattern, command) for pattern in ELSEWHERE):
            if command.startswith(("qtts", "python -m qtts")):
                parse(command, is_whole=True)
        elif program == "qtts":
            self.qtts(arguments)
        elif program in ("echo", "pbpaste", "Get-Clipboard"):
            self.piped = " ".join(arguments or ["Copied words."]).encode()
        elif program == "curl":
            _, address, flag, body = arguments
            assert flag == "--json"
            answer = self.web.post(f"http://{address}", content=body, headers={"Content-Type": "application/json"})
            self.piped = answer.raise_for_status().content
        elif program == "aplay":
            assert self.piped.startswith(b"RIFF") and any(self.piped[44:])
        else:
            assert program == "less", f"Nothing checks: {command}"
            assert self.piped

    def qtts(self, arguments):
        if "stick/pocket" in arguments:  # on the other machine
            shutil.copytree(catalogue.folder_for("pocket"), "stick/pocket")
            empty_home(self.monkeypatch, Path("other").absolute(), self.home)
        self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(self.piped)))
        self.capture.readouterr()
        status = main(arguments)
        self.piped, errors = self.capture.readouterr()
        assert status == 0, f"qtts {shlex.join(arguments)}: {errors.decode()}"
        for flag, name in itertools.pairwise(arguments):
            if flag in ("-o", "--subtitles") and name != "-":
                assert has_sound(name) if name.endswith((".wav", ".mp3")) else Path(name).exists()


@pytest.fixture
def reader(models, monkeypatch, capsysbinary, tmp_path):
    """In a folder with the files that the examples name, and with a loudspeaker and a speech-dispatcher to talk to."""
    reader = Reader(monkeypatch, capsysbinary, models)
    shutil.rmtree(models / "voices", ignore_errors=True)  # those of the last page
    monkeypatch.chdir(tmp_path)
    for name in ("notes.txt", "story.txt", "play.txt"):
        Path(name).write_text('"Come in," she said.\n\nHe did.')
    Path("words.txt").write_text("said=sed\n")
    Path("book.epub").write_bytes(epub.book(["<h1>One</h1><p>Kellynch was let.</p>", "<h1>Two</h1><p>They left.</p>"]))
    soundfile.write("me.m4a", hum(), 24000, format="WAV")
    plug_in(monkeypatch)
    Path("system.conf").touch()
    monkeypatch.setattr("qtts.speechd.setup.SYSTEM_CONFIG", tmp_path / "system.conf")
    monkeypatch.setattr("qtts.speechd.setup._paths", lambda: (tmp_path / "sd_qtts", tmp_path / "speechd.conf"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")  # so that it is restored after `qtts speechd` has set it
    monkeypatch.setattr("qtts.server.app._bind", lambda host, port: contextlib.nullcontext())
    monkeypatch.setattr("qtts.server.app._run", reader.listen)
    client = openai.OpenAI
    monkeypatch.setattr(openai, "OpenAI", lambda **options: client(**options, http_client=reader.web))
    return reader


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, reader):
    for kind, code in blocks(page):
        reader.follow(kind, code)


def has_slow_examples(page):
    return any(SLOW.match(command) for kind, code in blocks(page) if kind == "sh" for command in commands(code))


def test_the_assistant_speaks_and_can_be_interrupted(reader, capsysbinary):
    names = reader.names = {"qtts": qtts}
    reader.follow(*next(block for block in blocks(ROOT / "docs" / "library.md") if "barge_in" in block[1]))
    assert names["history"][-1]["content"] == capsysbinary.readouterr().out.decode().strip() == "Let me look that up."

    def interrupted(earlier):
        yield "Let me "
        while names["speaking"] == earlier:  # tokens are read from the moment that the stream is made
            time.sleep(0.01)
        names["barge_in"]()
        yield "look."

    names["answer"](qtts.load("qwen3-0.6b"), interrupted(list(names["speaking"])))
    assert names["history"][-1]["content"] == ""


@pytest.mark.parametrize("line", ["qtts speak --loud", "echo Hi | qtts sing", "qtts speak Hi -f absent", "make"])
def test_a_wrong_example_would_be_found(line, reader):
    with pytest.raises(AssertionError):
        reader.follow("sh", line)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if has_slow_examples(page)], ids=lambda page: page.name)
def test_slow_examples_run(page, reader):
    for kind, code in blocks(page):
        reader.follow(kind, code, slow=True)


def needing_nothing(parser):
    for action in parser._actions:
        action.required = False
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                needing_nothing(inner)
    return parser


@functools.cache
def parser_of(module, is_whole):
    make = _parser if module == "qtts" else getattr(importlib.import_module(module), "_parser", None)
    return make and (make() if is_whole else needing_nothing(make()))


def parse(command, *, is_whole):
    """Prose may name a command without its arguments."""
    words = shlex.split(command)
    module, arguments = ("qtts", words[1:]) if words[0] == "qtts" else (words[2], words[3:])
    if (parser := parser_of(module, is_whole)) and "--help" not in arguments and "--version" not in arguments:
        parser.parse_args(arguments)


@each_page
def test_commands_and_models_in_prose_exist(page):
    for command in re.findall(r"`(qtts [^`]+|python -m qtts[^`]+)`", prose(page)):
        if command != "qtts resume":  # the signature of a work file
            parse(command, is_whole=False)
    named = re.findall(r"(?:-m |pull |`)((?:qwen3-\d|kyutai-\d)[\w.-]*\w)", page.read_text("utf-8"))
    assert set(named) <= set(catalogue.entries())


def test_a_wrong_command_in_prose_would_be_found():
    with pytest.raises(UsageError):
        parse("qtts pull --loud", is_whole=False)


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


def test_the_architecture_page_names_real_paths():
    paths = re.findall(r"`((?:qtts|kernels|tools|tests)/[^`]*)`", prose(ROOT / "docs/contributing/architecture.md"))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_changelog_and_the_command_name_this_version(capsys):
    assert re.findall(r"^## (.*)", prose(ROOT / "CHANGELOG.md"), re.MULTILINE)[0] == qtts.__version__
    with pytest.raises(SystemExit):
        _parser().parse_args(["--version"])
    assert capsys.readouterr().out == f"qtts {qtts.__version__}\n"
