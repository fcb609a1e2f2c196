"""What every protocol shares: choosing a model and a voice, and speaking within the server's limits."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import qtts
from qtts.families import find_model
from qtts.machine import release_freed
from qtts.models import catalogue, installed
from qtts.server.limits import AudioBudget, require_length
from qtts.server.messages import RequestError
from qtts.server.monitoring import Metrics
from qtts.server.request import SpeechRequest
from qtts.server.settings import Settings
from qtts.server.utterance import TextFeed, Utterance
from qtts.server.voice_names import VoiceNames, takes
from qtts.voices import store, turns
from qtts.weights.gguf_file import GGUFFile

_TIDY_SECONDS = 0.25  # after the last utterance
_READERS, _FETCHERS = 2, 8
_Result = TypeVar("_Result")


def _hub_ids(model: str) -> set[str]:
    """Return a loaded model's names on the hub, in lower case. vLLM-Omni's clients ask for it by these."""
    place = catalogue.folder_for(model) if installed.is_name(model) else Path(model).expanduser()
    if not place.exists():  # a loaded model goes on working without its files
        return set()
    _, path = find_model(place)
    # Older files do not name their source, and nor do ONNX files, but the catalogue knows its own folders.
    entry = catalogue.lookup(path.absolute().parent.name.replace("@", ":"))
    found = {entry.repository} if entry and entry.folder.resolve() == path.parent.resolve() else set()
    if path.suffix.lower() == ".gguf":
        address = GGUFFile(path).fields.text("general.source.repo_url", "")
        found.add("/".join(address.rstrip("/").split("/")[-2:]))
    return {each.lower() for each in found if each}


class VoiceThreads:
    """Threads for voices only, so that nothing else waits behind them. Work cancelled in the queue never starts."""

    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, "qtts-voice")

    async def run(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        def counted() -> _Result:
            with turns.working():
                return work(*arguments)

        return await asyncio.get_running_loop().run_in_executor(self._pool, counted)


class Service:
    """Use it on the event loop only, except for `new_request`, which reads the voice store."""

    def __init__(self, models: Mapping[str, qtts.Model], settings: Settings) -> None:
        self.models, self.settings = models, settings
        self.voice_names = VoiceNames(models, settings.voice_aliases)
        self._hub_ids = {name: _hub_ids(source) for name, source in settings.sources.items()}
        self.busy = 0
        self.metrics = Metrics(lambda: self.busy)
        self.readers, self.fetchers = VoiceThreads(_READERS), VoiceThreads(_FETCHERS)  # a host may be slow
        self._tidying: asyncio.TimerHandle | None = None

    def tidy_soon(self) -> None:
        if self._tidying:
            self._tidying.cancel()
        self._tidying = asyncio.get_running_loop().call_later(_TIDY_SECONDS, self._tidy)

    def _tidy(self) -> None:
        """The allocator holds on to all that cloning once needed."""
        if not self.busy:
            release_freed()

    def _models_called(self, name: str) -> list[str]:
        """Several models may share a hub id. A download's folder is usually named for the id's second half."""
        if name in self.models:
            return [name]
        lower = name.lower()
        found = [each for each, ids in self._hub_ids.items() if lower in ids]
        found = found or [each for each in self.models if each.lower() == lower.partition("/")[2]]
        if not found:
            message = f"There is no model {name[:200]!r} here. Use one of: {', '.join(self.models)}."
            raise RequestError(message, 404, "model", "model_not_found")
        return found

    def new_request(
        self, protocol: str, name: str | None, voice: str | None, suits: Callable[[qtts.Model], bool] | None = None
    ) -> SpeechRequest:
        """Begin a request for the named model, or else the first that suits the request and has the voice."""
        meant = self.voice_names.meaning(voice)
        stored = store.find(meant.voice)

        def merit(each: str) -> tuple[bool, ...]:
            model = self.models[each]
            is_preset = meant.voice.lower() in model.voices
            takes_stored = stored is not None and takes(model, stored)
            may_explain = stored is not None and model.can_clone  # why no model takes the voice
            return not suits or suits(model), each == meant.model, takes_stored, is_preset, may_explain

        chosen = max(self.models if name is None else self._models_called(name), key=merit)
        return SpeechRequest(protocol, chosen, self.models[chosen], self.voice_names)

    def require_room(self, count: int = 1) -> None:
        if self.busy + count > self.settings.max_queue:
            raise RequestError(
                f"The server is at its limit of {self.settings.max_queue} utterances. Try again soon.", 429
            )

    def new_budget(self) -> AudioBudget:
        return AudioBudget(self.settings.max_text)

    def feed(self) -> TextFeed:
        return TextFeed(self.settings.max_text)

    def speak(self, request: SpeechRequest, text: str | TextFeed, budget: AudioBudget | None = None) -> Utterance:
        """Use it as `async with service.speak(...) as utterance: async for chunk in utterance`.

        An answer that is sent whole needs a budget.
        """
        if isinstance(text, str):
            require_length(len(text), self.settings.max_text)
        if budget:
            request.drop_latency()
        return Utterance(self, request, text, budget)
