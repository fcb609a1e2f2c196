"""Pocket TTS from a hub on loopback, which serves tiny generated weights at the official addresses."""

import re
import types

import pytest
import yaml

import qtts
from qtts.cli import main
from qtts.families.pocket.variants import GATED, OPEN, PRESET_REVISION, TEXT_HEADS
from qtts.files import hub as hub_files
from qtts.models import catalogue, installed
from qtts.models.choose import default_model
from qtts.models.convert import convert
from qtts.models.install import remove
from qtts.models.locate import locate
from support import hub as hub_server
from support.memos import talk, write_encoded
from support.pocket import merged, tiny_settings

WEIGHTS = "languages/english/model.safetensors"
SPEAK = "speak", "Hi.", "--max-frames", 2, "--raw", "--seed", 1, "-o", "out.wav"


def serve(hub, address, data):
    found = hub_files.ADDRESS.fullmatch(address)
    hub.repositories.setdefault((found["id"], found["revision"] or "main"), {})[found["name"]] = data


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path, qtts_home):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qtts.families.pocket.convert.variant_config", tiny_settings)
    return hub_server.empty_home(monkeypatch, tmp_path / "home", qtts_home)


@pytest.fixture(autouse=True)
def hub(monkeypatch, pocket_checkpoint):
    with hub_server.serving(monkeypatch) as hub:
        for variant in ("english", "english_2m_2026-10"):
            folder, settings = pocket_checkpoint(variant).parent, tiny_settings(variant)
            for key in ("weights_path", "weights_path_without_voice_cloning"):
                serve(hub, settings[key], (folder / "model.safetensors").read_bytes())
            serve(hub, settings["flow_lm"]["lookup_table"]["tokenizer_path"], next(folder.glob("token*")).read_bytes())
            for path in folder.glob("embeddings/*"):
                serve(
                    hub, f"hf://{OPEN}/languages/{variant}/embeddings/{path.name}@{PRESET_REVISION}", path.read_bytes()
                )
        yield hub


@pytest.fixture
def gate(hub, monkeypatch):
    """The gated repository wants a token. Call this to log in."""

    def answer(handler):
        if handler.path.startswith(f"/{GATED}/") and handler.headers.get("Authorization") != "Bearer made-up":
            return handler._answer(hub.refusal, {"X-Error-Code": "GatedRepo"})
        return serve_file(handler)

    def log_in():
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", False)

    serve_file = hub_server._Handler.do_GET
    for method in ("do_GET", "do_HEAD"):
        monkeypatch.setattr(hub_server._Handler, method, answer)
    return log_in


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return types.SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def memo(tmp_path):
    return write_encoded(tmp_path, "16.wav", talk(0.3, 1.2, 0.3))


def downloads(home):
    return [path for path in (home / "cache" / "downloads").iterdir() if path.is_dir()]


def test_the_gated_weights_clone_and_their_presets_show_licences(command, home, memo):
    done = command("pull", "pocket")
    assert done.status == 0 and "cannot clone" not in done.err and not downloads(home)
    assert re.search(r"lacks these presets.*anna", done.err) and "alba" not in done.err
    assert re.search(r"CC-BY-4.0: alba; CC-BY-NC-4.0 .*: jean", command("inspect", "pocket").out)
    assert re.search(r"jean +CC-BY-NC-4.0 \(no commercial use\)", command("voice", "list", "-m", "pocket").out)
    assert command(*SPEAK, "--voice", memo).status == 0


@pytest.mark.parametrize("status", [401, 403])
def test_the_open_weights_speak_and_their_remedy_works(command, hub, gate, memo, tmp_path, status):
    hub.refusal = status
    assert "cannot clone" in command("pull", "pocket").err
    for model in (("-m", "pocket"), ()):
        done = command(*SPEAK, *model, "--voice", memo)
        assert done.status == 1 and not (tmp_path / "out.wav").exists()
        assert all(step in done.err.splitlines()[-1] for step in (f"co/{GATED},", "HF_TOKEN", "`qtts pull`"))
    assert command(*SPEAK, "--voice", "alba").status == 0

    done = command("pull", "pocket")
    assert done.status == 0 and "still cannot clone" in done.err and hub.starts_of(WEIGHTS) == [0]
    gate()
    assert "cannot clone" not in command("pull", "pocket").err
    assert command(*SPEAK, "--voice", memo).status == 0


def test_open_weights_never_replace_gated_ones(command, hub):
    locate("pocket")
    del hub.repositories[GATED, catalogue.entries()["pocket"].revision]
    assert command("pull", "pocket", "--quant", "f32").status == 1
    assert installed.models()["pocket"].clones


def test_a_cut_download_resumes_and_is_no_reason_for_open_weights(hub, monkeypatch):
    preset = "languages/english/embeddings/jean.safetensors"
    for name in (WEIGHTS, preset):
        hub.cut = {name: 8192}
        hub.downloads.clear()
        with pytest.raises(qtts.DownloadError, match="resumes"):
            locate("pocket")
    hub.cut.clear()
    assert hub.starts_of(WEIGHTS) == [8192]
    hub.downloads.clear()
    locate("pocket")
    assert hub.downloads == [(preset, 8192)] and installed.models()["pocket"].clones


def test_a_kept_download_belongs_to_its_model(command, hub, home):
    assert command("pull", "pocket", "--keep").err.count("is kept") == 1
    assert "not installed" in command("remove", "pocket-2m").err
    locate("pocket-2m")
    hub.downloads.clear()
    assert command("pull", "pocket", "--quant", "f32", "--keep").status == 0 and not hub.downloads
    remove("pocket")
    assert not downloads(home)


def test_a_config_on_disk_or_on_the_hub_follows_its_addresses_under_one_lock(hub, home, tmp_path, monkeypatch):
    locks, lock = [], hub_files.exclusively
    monkeypatch.setattr(hub_files, "exclusively", lambda folder, what: locks.append(folder) or lock(folder, what))
    text = yaml.safe_dump(tiny_settings())
    (tmp_path / "mine.yaml").write_text(text)
    serve(hub, "hf://someone/model/mine.yaml", text.encode())
    for number, source in enumerate(("mine.yaml", "hf://someone/model/mine.yaml"), 1):
        facts = installed.describe(convert(source, tmp_path / str(number)))
        assert (facts["voices"], facts["clones"], facts["languages"]) == (["alba", "jean"], True, ["english"])
        assert len(locks) == number and not downloads(home)


@pytest.mark.parametrize("weights", ["own.st", "hf://someone/model/own.st", "hf://someone/model/own.st@main"])
def test_a_community_model_gets_no_official_presets(hub, pocket_checkpoint, tmp_path, weights):
    serve(hub, "hf://someone/model/own.st", pocket_checkpoint().with_name("model.safetensors").read_bytes())
    serve(hub, "hf://someone/model/x.yaml", yaml.safe_dump(tiny_settings(weights_path=weights)).encode())
    facts = installed.describe(convert("hf://someone/model/x.yaml", tmp_path / "out"))
    assert (facts["voices"], facts["clones"], facts["languages"]) == ([], True, [])


def test_a_config_from_the_hub_may_not_name_a_local_file(hub, pocket_checkpoint, tmp_path):
    settings = merged(tiny_settings(), {"weights_path": str(pocket_checkpoint().with_name("model.safetensors"))})
    serve(hub, "hf://someone/model/x.yaml", yaml.safe_dump(settings).encode())
    with pytest.raises(qtts.ModelError, match="outside it"):
        convert("hf://someone/model/x.yaml", tmp_path / "out")


def test_a_hub_that_refuses_all_weights_promises_no_open_ones(command, hub):
    hub.repositories = {key: files for key, files in hub.repositories.items() if WEIGHTS not in files}
    done = command("pull", "pocket")
    assert done.status == 1 and "refused" in done.err and "open weights" not in done.err


def test_a_preset_picks_a_model_that_has_it(command, hub, qwen_checkpoint):
    assert "alba" in command(*SPEAK, "--voice", "albaa").err and not hub.requests
    assert "No model with the voice ryan" in command(*SPEAK, "--voice", "ryan").err and not installed.models()
    qwen = catalogue.entries()["qwen3-0.6b"]
    hub.publish(qwen.repository, qwen.revision, qwen_checkpoint())
    assert [default_model(voice) for voice in (None, "Alba", "ryan")] == [qwen.name, "pocket", qwen.name]
    assert installed.describe(qwen.folder)["voices"] == qwen.presets.split()


def test_an_exported_state_speaks_like_its_voice_even_on_open_weights(command, gate, memo, pocket_model, tmp_path):
    assert command("voice", "add", "me", memo, "--transcript", "Hello there.").status == 0
    assert command("voice", "export", "me", "me.safetensors", "-m", pocket_model()).status == 0
    assert command("pull", "pocket", "--quant", "f32").status == 0
    speak, sounds = [each for each in SPEAK if each != "--raw"], []
    for choice in (("me", "-m", pocket_model()), ("me.safetensors",), ("alba",)):
        assert command(*speak, "--voice", *choice).status == 0
        sounds.append((tmp_path / "out.wav").read_bytes())
    assert sounds[0] == sounds[1] != sounds[2]


def test_a_pulled_model_gives_its_own_word_times(monkeypatch):
    monkeypatch.setitem(TEXT_HEADS, "english", ((1, 1),))  # the tiny model lacks the real ones
    assert not main(["pull", "pocket"])
    with qtts.load("pocket") as tts:
        assert not tts.speak("Hi.", max_frames=2, seed=1).segments[0].words[0].estimated
