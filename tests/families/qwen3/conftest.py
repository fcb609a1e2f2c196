import onnx
import pytest

from support.foreign import qts_vocoder


@pytest.fixture(scope="session")
def vocoder_file(qwen_model, tmp_path_factory):
    """The qts engine's vocoder, with the tiny model's weights."""
    path = tmp_path_factory.mktemp("vocoder") / "qwen3-tts-vocoder.onnx"
    onnx.save(qts_vocoder(qwen_model()), path)
    return path
