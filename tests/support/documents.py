"""What the command would read of a document."""

import contextlib
import io

from qtts.cli import main


def readings(path, *flags):
    """The segments of a dry run. A run that is refused fails with its message."""
    model = [] if {"-m", "--model"} & set(flags) else ["-m", "qwen3-0.6b"]
    output, messages = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(messages):
        status = main(["speak", *model, "--dry-run", "-f", str(path), *map(str, flags)])
    assert not status, messages.getvalue()
    return [line for line in output.getvalue().splitlines() if line]
