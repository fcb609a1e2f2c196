"""`qtts serve`."""

import argparse
import dataclasses
import functools
import os
import sys
from pathlib import Path

import qtts
from qtts.audio.loudness import require_limiter
from qtts.cli.text_input import read_replacements
from qtts.errors import import_extra
from qtts.families import is_model
from qtts.models import installed
from qtts.models.choose import default_model
from qtts.options import COMMON_OPTIONS, flag_for
from qtts.server.settings import Settings
from qtts.terminal import (
    Commands,
    UsageError,
    add_command,
    add_load_flags,
    add_option_flags,
    given_options,
    load_options,
)
from qtts.voices import turns

_NEEDED = ("starlette", "uvicorn", "websockets", "python_multipart", "msgpack", "wyoming", "prometheus_client", "av")
_NAMELESS = ("model", "voice")  # files that say less than their folder
_LONGEST_DNS_LABEL = 63
_FOR_ALL_CLIENTS = [COMMON_OPTIONS[name] for name in ("volume", "spell_numbers", "skip_code", "replace")]
_LIMITS = {
    "max_text": "characters in one utterance",
    "max_queue": "utterances under way",
    "max_batch_items": "items in a batch",
}


def add_commands(commands: Commands) -> None:
    summary = "serve models to OpenAI, vLLM-Omni, moshi and Wyoming clients, and to a browser"
    parser = add_command(commands, "serve", summary, _serve)
    add, many = parser.add_argument, functools.partial(parser.add_argument, action="append", default=[])
    many("-m", "--model", metavar="[NAME=]MODEL", help="may be repeated; the first is the default")
    add("--host", default=Settings.host, help="default: %(default)s")
    add("--port", type=int, default=Settings.port, metavar="N", help="default: %(default)s; 0 takes a free one")
    add("--wyoming-port", type=int, metavar="N", help="also serve Home Assistant, usually on 10200")
    add("--zeroconf", nargs="?", const="", metavar="NAME", help="announce that port, so that Home Assistant finds it")
    many("--voice-alias", metavar="NAME=VOICE", help="speak VOICE for clients that ask for NAME; may be repeated")
    many("--api-key", metavar="KEY", help="require this key; may be repeated (default: QTTS_API_KEY)")
    many("--allow-origin", metavar="ORIGIN", help="let pages from there, such as https://example.com, use the server")
    add("--voice-dir", type=Path, metavar="FOLDER", help="recordings and voices that moshi clients may name")
    add("--reference-dir", type=Path, metavar="FOLDER", help="let ref_audio name files in this folder")
    many("--reference-host", metavar="HOST[:PORT]", help="let ref_audio name URLs on this host")
    add("--request-logs", type=Path, metavar="FOLDER", help="write each utterance's text and tokens here")
    latency = COMMON_OPTIONS["latency"]
    add("--latency", choices=latency.choices, default=Settings.latency, help=f"for requests with none: {latency.help}")
    for name, meaning in _LIMITS.items():
        flag, default = flag_for(name), getattr(Settings, name)
        add(flag, type=int, default=default, metavar="N", help=f"the most {meaning} (default: {default})")
    add_option_flags(parser, "speech options, for all clients", _FOR_ALL_CLIENTS)
    add_load_flags(parser)


def _voice_aliases(entries: list[str]) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for entry in entries:
        name, _, voice = map(str.strip, entry.partition("="))
        if not (name and voice):
            raise UsageError(f"--voice-alias takes NAME=VOICE, such as alloy=ryan, not {entry!r}.")
        if aliases.setdefault(name.lower(), voice) != voice:
            raise UsageError(f"--voice-alias gives {name} two voices. Keep one.")
    return aliases


def _check_zeroconf(name: str, wyoming_port: int | None) -> None:
    if wyoming_port is None:
        raise UsageError("--zeroconf announces the Wyoming port. Add --wyoming-port 10200.")
    if not name.isprintable() or "." in name or len(name.encode()) > _LONGEST_DNS_LABEL:
        raise UsageError(f"The name after --zeroconf takes up to {_LONGEST_DNS_LABEL} bytes and no dots. Change it.")
    import_extra("zeroconf", "discovery", "--zeroconf")


def _settings(arguments: argparse.Namespace) -> Settings:
    keys = arguments.api_key or ([os.environ["QTTS_API_KEY"]] if "QTTS_API_KEY" in os.environ else [])
    if not all(key.strip() for key in keys):
        raise UsageError("An API key is empty. Give one, or leave out --api-key and QTTS_API_KEY.")
    if not all(0 <= (port or 0) <= 65535 for port in (arguments.port, arguments.wyoming_port)):
        raise UsageError("A port is a number from 0 to 65535.")
    for name in _LIMITS:
        if getattr(arguments, name) < 1:
            raise UsageError(f"{flag_for(name)} must be 1 or more.")
    for origin in arguments.allow_origin:
        if origin != "*" and origin.rstrip("/").count("/") != 2:
            raise UsageError(f"{origin} is not an origin. Write it as https://example.com, or * for all.")
    for folder in (arguments.voice_dir, arguments.reference_dir):
        if folder and not folder.is_dir():
            raise UsageError(f"{folder} is not a folder. Check the path.")
    if arguments.zeroconf is not None:
        _check_zeroconf(arguments.zeroconf, arguments.wyoming_port)
    plain = ("host", "port", "wyoming_port", "voice_dir", "reference_dir", "request_logs", "latency", *_LIMITS)
    speech = given_options(arguments, _FOR_ALL_CLIENTS)
    speech["replace"] = read_replacements(arguments.replace or [])
    return Settings(
        api_keys=tuple(keys),
        origins=tuple(origin.rstrip("/").lower() for origin in arguments.allow_origin),
        reference_hosts=tuple(host.lower() for host in arguments.reference_host),
        zeroconf=arguments.zeroconf,
        voice_aliases=_voice_aliases(arguments.voice_alias),
        **speech,
        **{name: getattr(arguments, name) for name in plain},
    )


def _named(model: str) -> tuple[str, str]:
    """The name that clients use, and what to load. Without NAME=, they see only the last part of a path."""
    name, marked, rest = model.partition("=")
    if marked and name and "/" not in name and not Path(model).exists():
        return name, rest
    if installed.is_name(model):
        return model, model
    path = Path(model).absolute()
    # A voice's folder is named for its quality, as in en_US/john/medium, and its file for the voice.
    voices = [file for file in path.glob("[!.]*.onnx") if is_model(file)] if path.is_dir() else []
    if len(voices) == 1 and voices[0].stem not in _NAMELESS and not installed.is_name(path.name):
        return voices[0].stem, model
    return path.stem if path.is_file() else path.name, model


def _serve(arguments: argparse.Namespace) -> None:
    settings, options = _settings(arguments), load_options(arguments)
    for module in _NEEDED:
        import_extra(module, "server", "qtts serve")
    require_limiter(settings.volume)
    from qtts.server.app import serve

    named = [_named(model) for model in arguments.model or [default_model()]]
    if len(dict(named)) < len(named):
        raise UsageError("Two models have the same name. Name them, as in -m first=PATH -m second=PATH.")
    settings = dataclasses.replace(settings, sources=dict(named))
    serve({name: functools.partial(qtts.load, model, **options) for name, model in named}, settings)
    if turns.is_working():  # on a voice that nobody will hear: an ordinary exit must wait for it, or crash
        sys.stderr.flush()
        os._exit(0)
