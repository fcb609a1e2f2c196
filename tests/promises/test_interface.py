"""What other programs rely on. Each line of interface.txt must stay true; anything may be added.

Run this file to append what is new to that list.
"""

import argparse
import dataclasses
import inspect
import typing
from pathlib import Path

import qtts
from qtts.cli import _parser
from qtts.families import families
from qtts.models import catalogue
from qtts.options import COMMON_OPTIONS, LOAD_OPTIONS, MODEL_OPTIONS
from qtts.server.app import ROUTES

PROMISED = Path(__file__).with_name("interface.txt")
PROTOCOLS = {"__enter__", "__exit__", "__iter__", "__next__", "__aenter__", "__aexit__", "__aiter__", "__anext__"}


def signature(name, function):
    """A line for each optional parameter, so that a new one changes no other line."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    needed = [each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    yield f"{'async ' * inspect.iscoroutinefunction(function)}{name}({', '.join(needed)})"
    for place, each in enumerate(parameters, 1):
        if each.kind == each.VAR_KEYWORD:
            yield f"{name} takes options"
        elif each.default is not each.empty:
            where = "by keyword" if each.kind == each.KEYWORD_ONLY else f"as argument {place}"
            yield f"{name} takes {each.name}={each.default!r} {where}"


def members(name, kind):
    if issubclass(kind, Exception):
        yield from (f"{name} is a kind of {base.__name__}" for base in kind.__mro__[1:-2])
        return
    if typing.is_typeddict(kind):
        yield from (f"{name} has the key {key}" for key in kind.__annotations__)
        return
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    yield from (f"{name}.{field} is field {place}" for place, field in enumerate(fields, 1))
    for member, value in inspect.getmembers(kind):
        if member in PROTOCOLS:
            yield f"{name}.{member}"
        elif not member.startswith("_") and member not in fields:
            yield from signature(f"{name}.{member}", value) if callable(value) else [f"{name}.{member}"]


def library():
    for name in qtts.__all__:
        value = getattr(qtts, name)
        yield f"qtts.{name}"
        if inspect.isclass(value):
            yield from members(name, value)
        elif inspect.isfunction(value):
            yield from signature(name, value)
    yield from signature("Voice", qtts.Voice)  # the one class that users construct


def options():
    tables = {"load": LOAD_OPTIONS.values(), "speech": (COMMON_OPTIONS | MODEL_OPTIONS).values()}
    tables |= {name: family.options for name, family in families().items()}
    for owner, table in tables.items():
        yield from (f"{owner} option {option.name}: {option.kind.__name__}" for option in table)


def command(parser, name="qtts"):
    needed = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from command(inner, f"{name} {word}")
        elif action.required:
            needed.append(action.option_strings[-1] if action.option_strings else action.dest.upper())
        elif not action.option_strings:
            yield f"{name} [{action.dest.upper()}]"
        elif action.dest != "help":
            value = "" if action.nargs == 0 else {int: " INTEGER", float: " NUMBER"}.get(action.type, " TEXT")
            ways = ["", ", repeatable"] if isinstance(action, argparse._AppendAction) else [""]
            yield from (f"{name} {flag}{value}{way}" for flag in action.option_strings for way in ways)
    yield " ".join([name, *needed])


def interface():
    routes = [f"{way} {route.path}" for route in ROUTES for way in sorted(getattr(route, "methods", ["WebSocket"]))]
    routes = [route for route in routes if not route.startswith("HEAD") and " /page/" not in route]
    models = [f"model {name}" for name in catalogue.entries()]
    return [*library(), *options(), *command(_parser()), *routes, *models]


def broken():
    promised = PROMISED.read_text("utf-8").splitlines()
    assert promised
    return sorted(set(promised) - set(interface()))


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
    with PROMISED.open("a+", encoding="utf-8", newline="\n") as file:
        file.seek(0)
        known = set(file.read().splitlines())
        file.writelines(f"{line}\n" for line in dict.fromkeys(interface()) if line not in known)
