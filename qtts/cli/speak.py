"""`qtts speak`."""

import argparse
import contextlib
import functools
import logging
import sys
from collections.abc import Callable
from pathlib import Path

import qtts
from qtts.cli import flags
from qtts.cli.running import UsageError
from qtts.cli.text_input import read_text
from qtts.speech import Samples, Segment

log = logging.getLogger("qtts")
Output = Callable[[int], contextlib.AbstractContextManager[Callable[[Samples], object]]]  # takes the sample rate
_STDOUT = "-"
_CUTS = {"limit": "reached its limit of frames", "silence": "fell silent", "cancelled": "was cancelled"}


def add_commands(commands: flags.Commands) -> None:
    summary = "speak a text, aloud or into a file"
    parser = commands.add_parser("speak", help=summary, description=summary, usage="%(prog)s [TEXT] [options]")
    parser.add_argument("text", nargs="?", metavar="TEXT", help="default: standard input")
    parser.add_argument("-f", "--file", help="read the text from this file")
    parser.add_argument("-o", "--output", metavar="OUT", help="a .wav, .flac, .ogg or .mp3 file, or - to stream WAV")
    parser.add_argument("-m", "--model", help="a name from `qtts models`, or a path (default: the first installed)")
    flags.add_speech_flags(parser)
    flags.add_load_flags(parser)
    parser.set_defaults(run=_speak)


class _OnlyTrying(Exception):
    """Leaves a file's block before it replaces anything."""


def _choose_output(target: str | None) -> Output:
    """Tried out now, so that a slip costs neither a download nor a load."""
    from qtts.audio.playback import speaker
    from qtts.audio.writing import audio_file, check_suffix, wav_stream
    from qtts.files import atomic

    if target is None:
        with speaker(24_000):
            return speaker
    if target == _STDOUT:
        if sys.stdout.isatty():
            raise UsageError("-o - writes audio, and this is a terminal. Pipe it to a program, or give a file name.")
        return functools.partial(wav_stream, sys.stdout.buffer)
    path = Path(target)
    check_suffix(path)
    with contextlib.suppress(_OnlyTrying), atomic.replacing(path):
        raise _OnlyTrying
    return functools.partial(audio_file, path)


def _warn_if_cut(segment: Segment) -> None:
    if segment.finish != "end":
        log.warning('This segment %s and was cut at %.2f s: "%s"', _CUTS[segment.finish], segment.end, segment.text)


def _speak(arguments: argparse.Namespace) -> None:
    from qtts.cli.choice import default_model

    load_options, speech_options = flags.load_options(arguments), flags.speech_options(arguments)
    text = read_text(arguments.text, arguments.file)
    output = _choose_output(arguments.output)
    name = default_model(speech_options.get("voice")) if arguments.model is None else arguments.model
    with qtts.load(name, **load_options) as model:
        stream = model.stream(text, live=arguments.output in (None, _STDOUT), **speech_options)
        with output(model.sample_rate) as write:
            for chunk in stream:
                write(chunk.samples)
                if chunk.segment:
                    _warn_if_cut(chunk.segment)
