"""A home of the run's own, and the models that tests share."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from qtts.kernels.team import compile_kernels
from qtts.models.costs import Machine
from qtts.tools.generated import convert_checkpoint, kyutai, pocket
from qtts.tools.generated.qwen3 import write_checkpoint
from support.kyutai import tiny
from support.links import try_link
from support.pocket import tiny_settings

LASTING = Path(__file__).parents[1] / ".pytest_cache" / "qtts"


@pytest.fixture(scope="session", autouse=True)
def interruptible_children():
    """A shell starts a background job with Ctrl-C ignored, which the processes under test would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def qtts_home(tmp_path_factory):
    """Empty at the start of each run, but for the compiled kernels."""
    home, kernels = tmp_path_factory.mktemp("home"), LASTING / "kernels"
    kernels.mkdir(parents=True, exist_ok=True)
    (home / "cache").mkdir()
    if not try_link(home / "cache" / "kernels", kernels):
        compile_kernels(kernels)  # first, or else every copy of the folder would compile them again
        shutil.copytree(kernels, home / "cache" / "kernels")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QTTS_HOME", str(home))
        yield home


@pytest.fixture(scope="session", autouse=True)
def quick_machine():
    """Which model a first run takes must not depend on the machine that runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("qtts.models.probe.measure_machine", lambda: Machine(8, 50, 50))
        patch.setattr("qtts.models.first_run.memory_capacity", lambda: 16 << 30)
        yield


@pytest.fixture(scope="session")
def qwen_checkpoint(tmp_path_factory):
    """Makes tiny checkpoints that never stop talking; keywords go to `write_checkpoint`. Copy one to change it."""
    made = {}

    def checkpoint(variant="0.6B-CustomVoice", **options):
        key = variant, repr(sorted(options.items()))
        if key not in made:
            folder = tmp_path_factory.mktemp("checkpoint")
            write_checkpoint(folder, variant, **options)
            made[key] = folder
        return made[key]

    return checkpoint


@pytest.fixture(scope="session")
def qwen_model(tmp_path_factory, qwen_checkpoint):
    """Makes the folders of those checkpoints, converted."""
    made = {}

    def model(variant="0.6B-CustomVoice", quant="f32", **options):
        key = qwen_checkpoint(variant, **options), quant
        if key not in made:
            folder = tmp_path_factory.mktemp("model")
            convert_checkpoint("qwen3", key[0], folder, quant)
            made[key] = folder
        return made[key]

    return model


@pytest.fixture(scope="session")
def pocket_checkpoint(tmp_path_factory):
    """Makes tiny checkpoints that never stop talking, and gives their YAML files. Keywords go to `tiny_settings`."""
    made = {}

    def checkpoint(variant="english", seed=0, **changes):
        key = variant, seed, repr(sorted(changes.items()))
        if key not in made:
            folder = tmp_path_factory.mktemp("checkpoint")
            made[key] = pocket.write_checkpoint(folder, tiny_settings(variant, **changes), seed)
        return made[key]

    return checkpoint


@pytest.fixture(scope="session")
def pocket_model(tmp_path_factory, pocket_checkpoint):
    """Makes the folders of those checkpoints, converted."""
    made = {}

    def model(variant="english", quant="f32", **options):
        config = pocket_checkpoint(variant, **options)
        if (config, quant) not in made:
            folder = tmp_path_factory.mktemp("model")
            convert_checkpoint("pocket", config.parent, folder, quant, config.name)
            made[config, quant] = folder
        return made[config, quant]

    return model


@pytest.fixture(scope="session")
def kyutai_checkpoint(tmp_path_factory):
    """Makes the folders of tiny checkpoints. Other keywords go to `tiny`. Copy one to change it."""
    made = {}

    def checkpoint(name="kyutai-1.6b", stacked=True, seed=0, **changes):
        key = name, stacked, seed, repr(sorted(changes.items()))
        if key not in made:
            folder = tmp_path_factory.mktemp("checkpoint")
            kyutai.write_checkpoint(folder, *tiny(name, **changes), stacked=stacked, seed=seed)
            made[key] = folder
        return made[key]

    return checkpoint


@pytest.fixture(scope="session")
def kyutai_model(tmp_path_factory, kyutai_checkpoint):
    """Makes the folders of those checkpoints, converted."""
    made = {}

    def model(name="kyutai-1.6b", quant="f32", **options):
        key = kyutai_checkpoint(name, **options), quant
        if key not in made:
            folder = tmp_path_factory.mktemp("model")
            convert_checkpoint("kyutai", key[0], folder, quant)
            made[key] = folder
        return made[key]

    return model


@pytest.fixture(scope="session")
def piper_model():
    """The folder of a real voice, downloaded once and kept between runs. For slow tests."""
    from qtts.cli.models import pull

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QTTS_HOME", str(LASTING / "home"))
        return Path(pull("piper-ljspeech"))


@pytest.fixture(scope="session")
def steady_piper_model(piper_model, tmp_path_factory):
    """That voice with its noise turned off, so that it says a text the same way each time."""
    folder = shutil.copytree(piper_model, tmp_path_factory.mktemp("piper"), dirs_exist_ok=True)
    (path,) = folder.glob("*.onnx.json")
    config = json.loads(path.read_bytes())
    config["inference"] |= {"noise_scale": 0.0, "noise_w": 0.0}
    path.write_text(json.dumps(config))
    return folder
