"""`qtts voice add`, `list`, `remove`, `restore`, `purge` and `export`."""

import argparse
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

import qtts
from qtts.audio.reading import read_recording
from qtts.errors import OptionError, OutputError, VoiceError, printable
from qtts.files import atomic, ownership
from qtts.languages import language_name
from qtts.models import catalogue, installed
from qtts.models.locate import locate_installed
from qtts.models.usable import usable_voices
from qtts.options import COMMON_OPTIONS, flag_for
from qtts.terminal import Commands, UsageError, add_command, print_table
from qtts.voices import store
from qtts.voices.voice import Voice, changed, contents_of, is_voice, voice_formats

log = logging.getLogger("qtts")
_DESIGN_MODEL = catalogue.first_name(lambda entry: entry.designs)
_DESIGN_FLAGS = "design_model", "language", "seed"
_ABOUT_WIDTH = 60
# What a described voice says for its sample: about ten seconds, with a statement and a question.
SAMPLES = {
    "english": "Good morning. I walked down to the harbour early today, just as the boats were coming in. "
    "Would you like to join me tomorrow, if the weather holds?",
    "chinese": "早上好。今天一早我走到港口，正好看见渔船陆续回来。如果明天天气不错，你愿意和我一起去吗？",
    "french": "Bonjour. Ce matin, j'ai marché jusqu'au port, juste au moment où les bateaux rentraient. "
    "Voulez-vous venir avec moi demain, s'il fait beau ?",
    "german": "Guten Morgen. Heute früh bin ich zum Hafen gegangen, als gerade die Boote zurückkamen. "
    "Möchten Sie morgen mitkommen, wenn das Wetter schön bleibt?",
    "italian": "Buongiorno. Stamattina ho camminato fino al porto, proprio mentre rientravano le barche. "
    "Ti va di venire con me domani, se il tempo è bello?",
    "japanese": "おはようございます。今朝早く港まで歩いたら、ちょうど船が戻ってきました。"
    "明日も晴れたら、一緒に行きませんか？",
    "korean": "안녕하세요. 오늘 아침 일찍 항구까지 걸어갔는데, 마침 배들이 들어오고 있었어요. "
    "내일 날씨가 좋으면 같이 가실래요?",
    "portuguese": "Bom dia. Hoje cedo caminhei até o porto, quando os barcos estavam chegando. "
    "Quer vir comigo amanhã, se o tempo continuar bom?",
    "russian": "Доброе утро. Сегодня мы гуляли у гавани, как раз когда возвращались лодки. "
    "Хотите пойти с нами завтра, если будет хорошая погода?",
    "spanish": "Buenos días. Esta mañana caminé hasta el puerto, justo cuando llegaban los barcos. "
    "¿Quieres venir conmigo mañana, si hace buen tiempo?",
}


def add_commands(commands: Commands) -> None:
    summary = "keep named voices"
    group = commands.add_parser("voice", help=summary, description=summary)
    actions = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def action(name: str, run: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        parser = add_command(actions, name, summary, run)
        if run not in (_list, _purge):
            parser.add_argument("name", metavar="NAME", help="the voice's name, in any case")
        return parser

    add = action("add", _add, "store a voice; clone a person only with their consent")
    source = add.add_argument(
        "source", metavar="[FILE]", help="a recording, or a .voice, .safetensors, .pb, .spk or .rvq file"
    )
    source.required = False  # before Python 3.13, nargs="?" loses a FILE that follows a flag
    add.add_argument("--transcript", metavar="TEXT", help="exactly what the recording says")
    add.add_argument("--start", type=float, metavar="SECONDS", help="skip this much of the recording")
    add.add_argument("-m", "--model", help="encode it now for this model (default: each model does when it speaks)")
    add.add_argument("--replace", action="store_true", help="replace a voice of that name, which can be restored")
    add.add_argument("--no-keep-recording", action="store_true", help="with -m, keep only what that model needs")
    design = add.add_argument_group("a voice from a description, in place of FILE")
    design.add_argument("--describe", metavar="TEXT", help='who speaks, such as "a calm older man"')
    design.add_argument("--design-model", metavar="MODEL", help=f"speaks the sample (default: {_DESIGN_MODEL})")
    design.add_argument("--language", help="of the sample (default: english)")
    design.add_argument("--seed", type=int, metavar="N", help="makes the voice repeatable")

    listing = action("list", _list, "list the stored voices, and every voice that an installed model can use")
    listing.add_argument("-m", "--model", help="show only this model's presets, with their licences")
    listing.add_argument("--deleted", action="store_true", help="list the voices that can be restored instead")
    action("remove", _remove, f"delete a stored voice, which can be restored for {store.KEPT_DAYS} days")

    restore = action("restore", _restore, "bring back a deleted or replaced voice")
    restore.add_argument(
        "--version", type=int, default=1, metavar="N", help="as in `list --deleted` (default: 1, the latest)"
    )
    purge = action("purge", _purge, "erase deleted and replaced voices for good")
    purge.add_argument("name", metavar="NAME", nargs="?", help="erase the versions of this name")
    purge.add_argument("--all", action="store_true", help="erase those of every name")

    export = action("export", _export, "write a stored voice to a file")
    export.add_argument("out", metavar="OUT", type=Path, help="a .voice, .safetensors, .pb, .spk or .rvq file")
    export.add_argument("-m", "--model", help="encode its recording for this model first")


def _add(arguments: argparse.Namespace) -> None:
    if (arguments.source is None) == (arguments.describe is None):
        raise UsageError("Give a recording or voice file, or --describe TEXT, and not both.")
    if arguments.no_keep_recording and arguments.model is None:
        raise UsageError("Until a model encodes it, the recording is all there is. Add -m MODEL, or keep it.")
    source = arguments.source and Path(os.path.expanduser(arguments.source))  # noqa: PTH111
    if arguments.start is not None and (not source or is_voice(source)):
        raise UsageError("--start skips a part of a recording. Give one, or leave it out.")
    place = store.place_for(arguments.name, arguments.replace)  # now, so that a slip does not cost a download
    if not place.is_symlink():  # of a link, only the link is replaced
        ownership.require_distinct([place], [source] if source else [])
        ownership.require_unprotected(place)
    voice = _described(arguments) if arguments.source is None else _from_file(arguments)
    if arguments.model is not None:
        voice = _encoded(voice, arguments.model, keep_recording=not arguments.no_keep_recording)
    replaced = store.add(arguments.name, voice, arguments.replace)
    is_special = any(each in arguments.name for each in '"$`!%')  # to some shell, even between quotation marks
    to_type = store.stored_name(arguments.name) if is_special else arguments.name
    print(f'Stored {arguments.name}. Try: qtts speak "Hello." --voice "{to_type}"')
    if replaced:
        _tell_of_replaced(arguments.name)


def _tell_of_replaced(name: str) -> None:
    print(f"It replaced another voice. {store.how_to_restore(name)}")


def _from_part(arguments: argparse.Namespace) -> Voice:
    start, whole = COMMON_OPTIONS["voice_start"].check(arguments.start), read_recording(arguments.source)
    return qtts.Voice.from_recording(whole.after(start), arguments.transcript, whole.sample_rate)


def _from_file(arguments: argparse.Namespace) -> Voice:
    for flag in _DESIGN_FLAGS:
        if getattr(arguments, flag) is not None:
            raise UsageError(f"{flag_for(flag)} goes with --describe. Leave it out.")
    if arguments.start is not None:
        return _from_part(arguments)
    if not is_voice(Path(os.path.expanduser(arguments.source))):  # noqa: PTH111  (Path's raises for an unknown user)
        return qtts.Voice.from_recording(arguments.source, arguments.transcript)
    if arguments.transcript is not None:
        raise UsageError(f"--transcript goes with a recording, and {arguments.source} is a voice file. Leave it out.")
    return qtts.Voice.load(arguments.source)


def _described(arguments: argparse.Namespace) -> Voice:
    """A description gives another speaker each time, so one sample is spoken and kept as the recording."""
    if arguments.transcript is not None:
        raise UsageError("--describe speaks a sample of its own, so it takes no --transcript. Leave it out.")
    if not arguments.describe.strip():
        raise UsageError('The description is empty. Say who speaks, as in --describe "a calm older man".')
    language = language_name(arguments.language or "english")
    if language not in SAMPLES:
        raise OptionError(f"There is no sample in {arguments.language!r}. Use one of: {', '.join(SAMPLES)}.")
    seed = None if arguments.seed is None else COMMON_OPTIONS["seed"].check(arguments.seed)
    with qtts.load(arguments.design_model or _DESIGN_MODEL) as model:
        speech = model.speak(SAMPLES[language], instruct=arguments.describe, language=language, seed=seed)
    if any(segment.finish != "end" for segment in speech.segments):
        raise VoiceError("The sample did not come to a proper end, so it was not stored. Try another --seed.")
    log.info("Spoke the sample with --seed %d.", speech.seed)
    voice = qtts.Voice.from_recording(speech.samples, SAMPLES[language], sample_rate=speech.sample_rate)
    return changed(voice, description=arguments.describe)


def _encoded(voice: Voice, model_name: str, *, keep_recording: bool) -> Voice:
    if voice.recording is None:
        raise VoiceError("This voice kept no recording, so there is nothing to encode. Leave out -m.")
    with qtts.load(model_name) as model:
        # With the recording, the transcript is kept for the models that take one.
        is_for_others = keep_recording and "transcript" not in model.options
        transcript = None if is_for_others else voice.transcript
        # With a transcript, the recording was trimmed and checked when the voice was made.
        encoded = model.clone(voice.recording, transcript, raw=transcript is not None, keep_recording=keep_recording)
    return changed(encoded, description=voice.description, transcript=voice.transcript)


def _deleted_voice(path: Path) -> Voice | None:
    try:
        return Voice.load(path)
    except VoiceError as error:  # one damaged file must not hide the rest
        log.warning("%s", error)
        return None


def _row(name: str, voice: Voice | None) -> tuple[str, ...]:
    if voice is None:
        return name, "unreadable", "", ""
    about = " ".join((voice.description or voice.transcript or "").split())
    about = about if len(about) <= _ABOUT_WIDTH else about[: _ABOUT_WIDTH - 3] + "..."
    encoded = (voice.model or "yes") if contents_of(voice).tensors else "no"
    kept = "no" if voice.recording is None else "kept"
    return store.display_name(name, voice), encoded, kept, printable(about)


def _list_presets(model: str) -> None:
    facts = installed.describe(locate_installed(model))
    licences, shared = facts.get("voice licences", {}), facts.get("licence", "the model's")
    if facts["voices"]:
        print_table([("PRESET", "LICENCE"), *((name, licences.get(name, shared)) for name in facts["voices"])])
    else:
        print(f"{model} has no presets.")
    print()


def _list_usable(stored: dict[str, Voice]) -> None:
    rows = [
        (each.name, "stored" if each.is_stored else "preset", each.model, ", ".join(each.languages))
        for each in usable_voices(stored)
    ]
    if rows:
        print_table([("VOICE", "KIND", "MODEL", "LANGUAGES"), *rows])
    else:
        print("No installed model has a voice to speak in. See `qtts models`.")


def _list_deleted() -> None:
    rows = []
    for name, versions in store.deleted().items():
        for number, each in enumerate(versions, 1):
            shown, *_, about = _row(name, _deleted_voice(each.path))
            times = (time.strftime("%Y-%m-%d %H:%M", time.localtime(when)) for when in (each.seconds, each.expires))
            rows.append((shown, str(number), *times, about))
    if rows:
        print_table([("NAME", "VERSION", "DELETED", "KEPT UNTIL", "ABOUT"), *rows])
        print("\nBring one back with: qtts voice restore NAME --version N")
    else:
        print("There is no deleted or replaced voice to restore.")


def _list(arguments: argparse.Namespace) -> None:
    if arguments.model is not None:
        _list_presets(arguments.model)
    if arguments.deleted:
        _list_deleted()
        return
    names, stored = store.names(), dict(store.readable())
    if names:
        print_table([("NAME", "ENCODED", "RECORDING", "ABOUT"), *(_row(name, stored.get(name)) for name in names)])
        print(f"\nVoices are kept in {store.folder()}")
    if arguments.model is None:
        print(end="\n" if names else "")
        _list_usable(stored)
    if not names:
        print("Add a voice of your own with: qtts voice add NAME RECORDING")


def _remove(arguments: argparse.Namespace) -> None:
    store.remove(arguments.name)
    print(f"Removed {arguments.name}. {store.how_to_restore(arguments.name)} `qtts voice purge` erases it now.")


def _restore(arguments: argparse.Namespace) -> None:
    replaced = store.restore(arguments.name, arguments.version)
    print(f"Restored {arguments.name}.")
    if replaced:
        _tell_of_replaced(arguments.name)


def _purge(arguments: argparse.Namespace) -> None:
    if arguments.all == (arguments.name is not None):
        raise UsageError("Give a voice's name or --all, and not both.")
    count, is_stored = store.purge(arguments.name), store.holds(arguments.name)
    stays = " The stored voice of that name stays; to erase it, `qtts voice remove` it first." if is_stored else ""
    if not (count or arguments.all):
        remedy = stays or " See `qtts voice list --deleted`."
        raise VoiceError(f"No deleted or replaced voice is named {arguments.name!r:.60}.{remedy}")
    print(f"Erased {count} deleted or replaced {'voice' if count == 1 else 'voices'}.{stays}")


def _export(arguments: argparse.Namespace) -> None:
    suffixes = [".voice", *(each.suffix for each in voice_formats() if each.write)]
    if arguments.out.suffix.lower() not in suffixes:
        raise OutputError(
            f"Cannot tell the format of {arguments.out}. End its name with one of: {', '.join(suffixes)}."
        )
    voice = store.find(arguments.name)
    if voice is None:
        raise store.unknown(arguments.name)
    out = Path(os.path.expanduser(arguments.out))  # noqa: PTH111
    ownership.require_distinct([out], [store.place_for(arguments.name, replace=True)])
    atomic.try_writing(out)
    if arguments.model is not None:
        voice = _encoded(voice, arguments.model, keep_recording=True)
    voice.save(out)
    print(f"Wrote {arguments.out}")
