"""A home of the run's own, and the models that tests share.

The fixtures import qtts themselves, since xdist loads this file once more before it starts any worker.
"""

import gc
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from support.links import try_link
from support.shared import SharedFolders, sharing_sessions

LASTING = Path(__file__).parents[1] / ".pytest_cache" / "qtts"


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the files that have the most tests
    # Without bytecode, each of the many child processes would compile qtts again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # its idle threads would spin on the other worker's core
    gc.set_threshold(50_000)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """One worker compiles the kernels while the other needs none. Short files come last, so both end together."""
    if not hasattr(config, "workerinput") or any(item.get_closest_marker("slow") for item in items):
        return
    with_models = {item.path for item in items if "shared_folders" in item.fixturenames}

    def turn(item):
        if item.path.parent.name == "kernels":
            return 0 if item.path.name == "test_transformer.py" else 3
        return 2 if item.path in with_models else 1

    items.sort(key=turn)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure():
    gc.unfreeze()  # or soxr would report its resamplers as leaked


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """A full collection would otherwise visit every library and every collected test."""
    gc.collect()
    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gc, "unfreeze", lambda: None)  # `qtts speak` calls it
        yield


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """No test can cut the power. Child processes still sync, and so does Windows, which needs a writable file."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux":
            patch.setattr(os, "fsync", os.fstat)
        yield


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
        from qtts.kernels.team import compile_kernels

        compile_kernels(kernels)  # first, or else every copy of the folder would compile them again
        shutil.copytree(kernels, home / "cache" / "kernels")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QTTS_HOME", str(home))
        yield home


@pytest.fixture(scope="session", autouse=True)
def quick_machine():
    """Which model a first run takes must not depend on the machine that runs the tests."""
    from qtts.models.costs import Machine

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("qtts.models.probe.measure_machine", lambda: Machine(8, 50, 50))
        patch.setattr("qtts.models.first_run.memory_capacity", lambda: 16 << 30)
        yield


@pytest.fixture(scope="session")
def shared_folders(tmp_path_factory, pytestconfig):
    """The folders of the generated checkpoints and models."""
    import onnxruntime

    own = tmp_path_factory.getbasetemp()
    folders = SharedFolders((own.parent if hasattr(pytestconfig, "workerinput") else own) / "shared")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnxruntime, "InferenceSession", sharing_sessions(onnxruntime.InferenceSession, folders.root))
        yield folders
    folders.require_unchanged()


@pytest.fixture(scope="session")
def convert_once(shared_folders):
    """Makes the folder of a shared checkpoint, converted."""
    from qtts.tools.generated import convert_checkpoint

    def model(family, checkpoint, quant, entry=None):
        def write(folder):
            convert_checkpoint(family, checkpoint, folder, quant, entry)

        return shared_folders.get("model", (checkpoint, quant), write)

    return model


@pytest.fixture(scope="session")
def qwen_checkpoint(shared_folders):
    """Makes tiny checkpoints that never stop talking; keywords go to `write_checkpoint`. Copy one to change it."""
    from qtts.tools.generated.qwen3 import write_checkpoint

    def checkpoint(variant="0.6B-CustomVoice", **options):
        key = "qwen3", variant, sorted(options.items())
        return shared_folders.get("checkpoint", key, lambda folder: write_checkpoint(folder, variant, **options))

    return checkpoint


@pytest.fixture(scope="session")
def qwen_model(convert_once, qwen_checkpoint):
    """Makes the folders of those checkpoints, converted."""

    def model(variant="0.6B-CustomVoice", quant="f32", **options):
        return convert_once("qwen3", qwen_checkpoint(variant, **options), quant)

    return model


@pytest.fixture(scope="session")
def pocket_checkpoint(shared_folders):
    """Makes tiny checkpoints that never stop talking, and gives their YAML files. Keywords go to `tiny_settings`."""
    from qtts.tools.generated.pocket import ENTRY, write_checkpoint
    from support.pocket import tiny_settings

    def checkpoint(variant="english", seed=0, **changes):
        def write(folder):
            write_checkpoint(folder, tiny_settings(variant, **changes), seed)

        return shared_folders.get("checkpoint", ("pocket", variant, seed, sorted(changes.items())), write) / ENTRY

    return checkpoint


@pytest.fixture(scope="session")
def pocket_model(convert_once, pocket_checkpoint):
    """Makes the folders of those checkpoints, converted."""

    def model(variant="english", quant="f32", **options):
        config = pocket_checkpoint(variant, **options)
        return convert_once("pocket", config.parent, quant, config.name)

    return model


@pytest.fixture(scope="session")
def kyutai_checkpoint(shared_folders):
    """Makes the folders of tiny checkpoints. Other keywords go to `tiny`. Copy one to change it."""
    from qtts.tools.generated.kyutai import write_checkpoint
    from support.kyutai import tiny

    def checkpoint(name="kyutai-1.6b", stacked=True, seed=0, **changes):
        def write(folder):
            write_checkpoint(folder, *tiny(name, **changes), stacked=stacked, seed=seed)

        return shared_folders.get("checkpoint", ("kyutai", name, stacked, seed, sorted(changes.items())), write)

    return checkpoint


@pytest.fixture(scope="session")
def kyutai_model(convert_once, kyutai_checkpoint):
    """Makes the folders of those checkpoints, converted."""

    def model(name="kyutai-1.6b", quant="f32", **options):
        return convert_once("kyutai", kyutai_checkpoint(name, **options), quant)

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
