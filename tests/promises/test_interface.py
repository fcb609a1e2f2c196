"""What other programs rely on: all that the manual shows, or that a release's manual showed.

Each line of interface.txt must stay true. Run this file to append what the manual has gained.
"""

import argparse
import dataclasses
import inspect
import re
import typing
from pathlib import Path

import qtts
from qtts.cli import _parser
from qtts.families import families
from qtts.models import catalogue
from qtts.options import COMMON_OPTIONS, LOAD_OPTIONS, MODEL_OPTIONS
from qtts.server.app import ROUTES

PROMISED = Path(__file__).with_name("interface.txt")
MANUAL = Path(__file__).parents[2] / "docs"
PROTOCOLS = {"__enter__": "with", "__exit__": "with"} | dict.fromkeys(
    ("__iter__", "__next__", "__aiter__", "__anext__"), "for"
)

# Each function here gives pairs: the word that a manual must show, and the line that is then promised.


def signature(name, function):
    """A line for each optional parameter, so that a new one changes no other line."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    needed = [each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    word = name.rpartition(".")[2]
    yield word, f"{'async ' * inspect.iscoroutinefunction(function)}{name}({', '.join(needed)})"
    for place, each in enumerate(parameters, 1):
        if each.kind == each.VAR_KEYWORD:
            yield word, f"{name} takes options"
        elif each.default is not each.empty:
            where = "by keyword" if each.kind == each.KEYWORD_ONLY else f"as argument {place}"
            yield each.name, f"{name} takes {each.name}={each.default!r} {where}"


def members(name, kind):
    if issubclass(kind, Exception):
        yield from ((base.__name__, f"{name} is a kind of {base.__name__}") for base in kind.__mro__[1:-2])
        return
    if typing.is_typeddict(kind):
        yield from ((key, f"{name} has the key {key}") for key in kind.__annotations__)
        return
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    yield from ((field, f"{name}.{field}") for field in fields)
    for member, value in inspect.getmembers(kind):
        if member in PROTOCOLS:
            yield PROTOCOLS[member], f"{name}.{member}"
        elif not member.startswith("_") and member not in fields:
            yield from signature(f"{name}.{member}", value) if callable(value) else [(member, f"{name}.{member}")]


def library():
    for name in qtts.__all__:
        value = getattr(qtts, name)
        yield name, f"qtts.{name}"
        if inspect.isclass(value):
            yield from members(name, value)
        elif inspect.isfunction(value):
            yield from signature(name, value)
    yield from signature("Voice", qtts.Voice)  # the one class that users construct


def options():
    tables = {"load": LOAD_OPTIONS.values(), "speech": (COMMON_OPTIONS | MODEL_OPTIONS).values()}
    tables |= {name: family.options for name, family in families().items()}
    for owner, table in tables.items():
        yield from ((option.name, f"{owner} option {option.name}: {option.kind.__name__}") for option in table)


def command(parser, name="qtts"):
    needed = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from command(inner, f"{name} {word}")
        elif action.required:
            needed.append(action.option_strings[-1] if action.option_strings else action.dest.upper())
        elif not action.option_strings:
            yield name.split()[-1], f"{name} [{action.dest.upper()}]"
        elif action.dest != "help":
            value = "" if action.nargs == 0 else {int: " INTEGER", float: " NUMBER"}.get(action.type, " TEXT")
            ways = ["", ", repeatable"] if isinstance(action, argparse._AppendAction) else [""]
            yield from ((flag, f"{name} {flag}{value}{way}") for flag in action.option_strings for way in ways)
    yield name.split()[-1], " ".join([name, *needed])


def routes():
    for route in ROUTES:
        word = "/open-webui/v1" if route.path.startswith("/open-webui") else route.path.partition("/{")[0]
        ways = getattr(route, "methods", {"WebSocket"}) - {"HEAD"}
        yield from ((word, f"{way} {route.path}") for way in sorted(ways))


def interface():
    models = [("models", f"model {name}") for name in catalogue.entries()]
    return [*library(), *options(), *command(_parser()), *routes(), *models]


def words(text):
    """Routes and names. A flag counts as the option that it stands for."""
    return set(re.findall(r"/[\w/]+|\w+", re.sub(r"(?<=\w)-(?=\w)", "_", text)))


def shown(manual):
    """The lines whose word stands in this text's examples or between its backticks."""
    code = words(" ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL)))
    return list(dict.fromkeys(line for word, line in interface() if words(word) <= code))


def promised():
    return PROMISED.read_text("utf-8").splitlines()


def unpinned():
    manual, known = "\n".join(page.read_text("utf-8") for page in sorted(MANUAL.glob("*.md"))), promised()
    return [line for line in shown(manual) if line not in known]


def broken():
    return sorted(set(promised()) - {line for _, line in interface()})


def test_all_that_the_manual_shows_is_promised():
    assert unpinned() == []


def test_only_what_a_manual_shows_as_code_is_chosen():
    lines = shown("Give `max_frames`, or a seed.")
    assert {"speech option max_frames: int", "qtts speak --max-frames INTEGER"} <= set(lines)
    assert "speech option seed: int" not in lines


def test_every_promise_is_kept():
    assert broken() == []


def test_an_addition_breaks_nothing_and_a_change_is_named(monkeypatch):
    monkeypatch.setattr(qtts.Model, "sing", lambda self: None, raising=False)
    monkeypatch.setattr(qtts.Speech, "save", lambda self, path, quality=1, *, format=None, sample_rate=None: None)
    assert broken() == []
    monkeypatch.setattr(qtts.Speech, "save", lambda self, path, quality: None)
    monkeypatch.delitem(LOAD_OPTIONS, "voice_cache")
    assert {"Speech.save(path)", "load option voice_cache: int", "qtts speak --voice-cache INTEGER"} <= set(broken())


if __name__ == "__main__":
    with PROMISED.open("a", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in unpinned())
