"""What is left of a model once it has let go of its weights."""

from typing import Any, NoReturn

from qtts.errors import ModelError, VoiceError
from qtts.families.base import Synthesizer


def closed_error() -> ModelError:
    return ModelError("This model was closed. Load it again.")


class ClosedSynthesizer(Synthesizer):
    """Still describes the model, and refuses all work."""

    def __init__(self, was: Synthesizer) -> None:
        self.info, self.sample_rate, self.frame_samples = was.info, was.sample_rate, was.frame_samples
        self.codebooks, self.most_speakers, self.languages = was.codebooks, was.most_speakers, was.languages
        self.voices, self.voice_licences = was.voices, was.voice_licences
        self.options = [option for option in was.options if was.takes(option.name)]
        self._why_no_cloning = None
        try:
            was.require_cloning()
        except VoiceError as error:
            self._why_no_cloning = str(error)

    def require_cloning(self) -> None:
        if self._why_no_cloning:
            raise VoiceError(self._why_no_cloning)

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise closed_error()

    prepare = begin = step = decoder = require_voices = encode_voice = _refuse
