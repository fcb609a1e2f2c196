"""How a command ends: one line for an error, an exit status, and no traceback."""

import argparse
import contextlib
import errno
import io
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from qtts.errors import Error, one_line

# What a shell reports for SIGINT and SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class UsageError(Error):
    """The arguments make no sense together."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # an abbreviation would break when a flag is added

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _tell(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def _tell(message: str) -> None:
    from tqdm import tqdm  # writes above a progress bar

    with contextlib.suppress(OSError):
        tqdm.write("qtts: " + " ".join(message.splitlines()), file=sys.stderr)


@contextlib.contextmanager
def _notices_on_stderr() -> Iterator[None]:
    log, handler = logging.getLogger("qtts"), _Notices()
    level = log.level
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


def run(make_parser: Callable[[], argparse.ArgumentParser], arguments: Sequence[str] | None) -> int:
    """Parse, call the `run` that the parser sets, and give the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _notices_on_stderr():
            parsed = make_parser().parse_args(arguments)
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
