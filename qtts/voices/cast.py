"""The voices that one call speaks with besides its own: those that its text names, and that of quoted speech."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from qtts.errors import VoiceError
from qtts.families.base import StageClock
from qtts.text.plan import QUOTED
from qtts.voices.library import CloneOptions, Preparation, VoiceLibrary
from qtts.voices.turns import IsWanted

_MOST_HELD = 12  # prepared voices, whatever `voice_cache` is: enough for a scene, though one may take tens of MB


class Cast:
    """Finds and prepares a call's other voices, and holds the latest. One thread uses it at a time."""

    def __init__(self, library: VoiceLibrary, quote_voice: Any = None) -> None:
        self._library = library
        self._found: dict[str, Preparation] = {}
        self._held: OrderedDict[str, Any] = OrderedDict()
        if isinstance(quote_voice, list | tuple):
            raise VoiceError("quote_voice takes one voice, not a list. Give one.")
        if quote_voice is not None:
            try:
                self._found[QUOTED] = library.find(quote_voice, CloneOptions())
            except VoiceError as error:
                raise VoiceError(f"Cannot use quote_voice. {error}") from error

    def require(self, names: Iterable[str]) -> None:
        """Raise the errors that can be known of these voices without preparing them."""
        if new := [name for name in names if name not in self._found]:
            self._found |= self._library.find_named(new)

    def holds(self, name: str) -> bool:
        return name in self._held

    def prepared(self, name: str, clock: StageClock, is_wanted: IsWanted) -> Any:
        if name not in self._held:
            self.require([name])
            self._held[name] = self._found[name](clock, is_wanted)
        self._held.move_to_end(name)
        if len(self._held) > _MOST_HELD:
            self._held.popitem(last=False)
        return self._held[name]
