"""What the command and the tools share: parsing flags, one-line errors with an exit status, and tables."""

import argparse
import contextlib
import errno
import io
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

from qtts.errors import Error, one_line
from qtts.options import LOAD_OPTIONS, LoadOptions, Option, flag_for
from qtts.speech import CUTS, Segment

Commands: TypeAlias = "argparse._SubParsersAction[Any]"
log = logging.getLogger("qtts")
_BAR_LOCK = threading.RLock()
_REPEATABLE = {"providers", "replace", "voice"}
# What a shell reports for SIGINT and SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class UsageError(Error):
    """The arguments make no sense together."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # an abbreviation would break when a flag is added

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def add_command(
    commands: Commands, name: str, summary: str, run: Callable[[argparse.Namespace], None], **settings: Any
) -> argparse.ArgumentParser:
    settings.setdefault("description", summary)
    parser = commands.add_parser(name, help=summary, **settings)
    parser.set_defaults(run=run)
    return parser


def with_examples(summary: str, examples: Mapping[str, str]) -> dict[str, Any]:
    """A parser's settings for a help page that starts with commands, each beside what it does."""
    width = max(map(len, examples))
    lines = [f"  {command:{width}}  # {purpose}" for command, purpose in examples.items()]
    description = "\n".join([summary, "", "examples:", *lines])
    return {"description": description, "formatter_class": argparse.RawDescriptionHelpFormatter}


def add_option_flag(group: argparse._ActionsContainer, option: Option) -> None:
    settings: dict[str, Any] = {"help": option.help.replace("%", "%%")}
    if option.kind is bool:
        settings["action"] = argparse.BooleanOptionalAction
    elif option.kind in (int, float):
        settings |= {"type": option.kind, "metavar": "N" if option.kind is int else "X"}
    elif option.name in _REPEATABLE:
        settings["action"] = "append"
    if option.name == "replace":
        settings |= {"metavar": "WORD=SPOKEN", "help": "how to say a word, or a file of such lines; may be repeated"}
    group.add_argument(flag_for(option.name), **settings)


def add_option_flags(parser: argparse.ArgumentParser, title: str, options: Iterable[Option]) -> None:
    """Add a flag for each of the library's options, so that a new option needs no work in a command."""
    group = parser.add_argument_group(title)
    for option in options:
        add_option_flag(group, option)


def given_options(arguments: argparse.Namespace, options: Iterable[Option]) -> dict[str, Any]:
    given = {}
    for option in options:
        if (value := getattr(arguments, option.name)) is not None:
            given[option.name] = option.check(value)
    return given


def add_load_flags(parser: argparse.ArgumentParser) -> None:
    add_option_flags(parser, "threads, memory and loading", LOAD_OPTIONS.values())


def load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The load options that were given, checked now so that a slip does not cost a download."""
    options = given_options(arguments, LOAD_OPTIONS.values())
    LoadOptions.parse(options)
    return options


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _tell(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def _tell(message: str) -> None:
    from tqdm import tqdm  # writes above a progress bar

    with contextlib.suppress(OSError):
        tqdm.write("qtts: " + " ".join(message.splitlines()), file=sys.stderr)


def _lock_bars_within_process() -> None:
    """tqdm's own lock spans processes. From Python 3.14 it starts another process, which warns if ours is killed."""
    from tqdm import tqdm

    tqdm.set_lock(_BAR_LOCK)


@contextlib.contextmanager
def _notices_on_stderr() -> Iterator[None]:
    handler, level = _Notices(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _settle_stdout() -> None:
    """If stdout cannot take what is left, drop it: Python would try again on exit and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _is_closed_pipe(error: BaseException | None) -> bool:
    on_windows = sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL
    return isinstance(error, BrokenPipeError) or (on_windows and not getattr(error, "filename", None))


def _print_any_text() -> None:
    """Pipes and files get UTF-8. Windows would give them its code page, which lacks most of the world's letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_settled = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            stream.reconfigure(encoding=None if is_settled else "utf-8", errors="backslashreplace")


def run(make_parser: Callable[[], argparse.ArgumentParser], arguments: Sequence[str] | None) -> int:
    """Parse, call the `run` that the parser sets, and give the exit status."""
    _print_any_text()
    try:
        with _notices_on_stderr():
            parsed = make_parser().parse_args(arguments)
            _lock_bars_within_process()
            parsed.run(parsed)
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (Error, OSError) as error:
        if _is_closed_pipe(error) or _is_closed_pipe(error.__cause__):
            return _PIPE_CLOSED
        if isinstance(error, Error):
            _tell(f"error: {error}")
        else:
            where = f"{error.filename}: " if error.filename else ""
            _tell(f"error: {where}{one_line(error)}. Check the path, its permissions and the free space.")
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        _tell("error: Out of memory. Close other programs, or use a smaller model or --quant (see `qtts models`).")
        return 1
    finally:
        _settle_stdout()
    return 0


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def size_text(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.2f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e7 else f"{size / 1e6:.2f} MB"


def warn_if_cut(segment: Segment) -> None:
    """Tell the user which text may be missing from the audio."""
    if segment.finish != "end":
        log.warning('This segment %s and was cut at %.2f s: "%s"', CUTS[segment.finish], segment.end, segment.text)
