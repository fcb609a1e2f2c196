"""Finding, choosing and refusing llama.cpp's pairs. The slow tests compare what they sound like."""

import shutil

import numpy as np
import pytest

import qtts
from qtts.families import find_model
from qtts.families.qwen3.config import Config
from qtts.files.hub import Source
from qtts.models.convert import convert
from qtts.models.install import install_as
from qtts.models.llama_files import find_parts
from qtts.weights.gguf_file import GGUFFile, TensorType
from support.llama import rewritten, write, write_pair
from support.recordings import hum

NAME = "Qwen3-TTS-12Hz-1.7B-Base"
BACKBONE, MMPROJ = f"{NAME}-Q8_0.gguf", f"mmproj-{NAME}-Q8_0.gguf"


@pytest.fixture(scope="module")
def published(qwen_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    return write_pair(qwen_model("1.7B-Base"), folder, NAME, (["Q4_0", "Q8_0", "bf16"], ["Q8_0", "bf16"]))


@pytest.fixture
def pair(published, tmp_path):
    (tmp_path / "pair").mkdir()
    for name in (BACKBONE, MMPROJ):
        shutil.copy(published / name, tmp_path / "pair")
    return tmp_path / "pair"


def types_of(folder):
    file = GGUFFile(find_model(folder)[1])
    stored = (file.info(f"{stack}.blk.0.ffn_up.weight").type.name for stack in ("talker", "code_pred"))
    return *stored, file.fields.text("qtts.source_type")


@pytest.mark.parametrize(
    ("named", "quant", "fetched", "types"),
    [
        (None, None, ("Q8_0", "Q8_0"), ("Q8_0", "Q8_0", "q8_0")),
        (None, "q4_0", ("Q4_0", "Q8_0"), ("Q4_0", "Q8_0", "q4_0")),
        (None, "f16", ("bf16", "bf16"), ("F16", "F16", "bf16")),
        (f"{NAME}-bf16.gguf", None, ("bf16", "bf16"), ("BF16", "BF16", "bf16")),
        (f"{NAME}-bf16.gguf", "q8_0", ("bf16", "bf16"), ("Q8_0", "Q8_0", "bf16")),
        (f"mmproj-{NAME}-bf16.gguf", None, ("Q8_0", "bf16"), ("Q8_0", "BF16", "q8_0")),
        (f"mmproj-{NAME}-bf16.gguf", "q8_0", ("Q8_0", "bf16"), ("Q8_0", "Q8_0", "q8_0")),
    ],
)
def test_only_the_pair_that_is_meant_is_downloaded(named, quant, fetched, types, hub, published):
    hub.publish("owner/tts", "main", published)
    folder = install_as(f"hf://owner/tts/{named}" if named else "owner/tts", "mine", quant=quant)
    assert {name for name, _ in hub.downloads} == {f"{NAME}-{fetched[0]}.gguf", f"mmproj-{NAME}-{fetched[1]}.gguf"}
    assert types_of(folder) == types


def test_a_pair_speaks_and_clones_but_takes_no_transcript_without_an_encoder(command, pair):
    (pair / "other.gguf").write_bytes(b"GGUF, cut off")
    done = command("convert", pair, pair.parent / "model")
    assert done.status == 0 and "no codec encoder" in done.err and "already rounded to q8_0" in done.err
    assert GGUFFile(find_model(pair.parent / "model")[1]).fields.text("general.license") == "apache-2.0"
    assert command("verify", pair.parent / "model").status == 0
    with qtts.load(pair.parent / "model") as tts:
        voice = tts.clone(hum(1.3, 24000), sample_rate=24000, raw=True)
        assert tts.speak("Hi.", voice=voice, raw=True, max_frames=2).samples.std() > 0.01
        with pytest.raises(qtts.OptionError, match="Leave the transcript out"):
            tts.clone(hum(1.3, 24000), "Ah.", sample_rate=24000, raw=True)


@pytest.mark.parametrize("named", ["", BACKBONE, MMPROJ])
def test_a_folder_or_either_file_is_installed(named, hub, pair):
    assert types_of(install_as(str(pair / named), "mine")) == ("Q8_0", "Q8_0", "q8_0")


@pytest.mark.parametrize("variant", ["1.7B-CustomVoice", "1.7B-VoiceDesign"])
def test_the_mode_and_presets_come_from_the_vocabulary(variant, qwen_model, tmp_path):
    pair = write_pair(qwen_model(variant), tmp_path / "pair", "model", (["F16"], ["F16"]))
    mains = convert(pair, tmp_path / "out"), find_model(qwen_model(variant))[1]
    ours, original = (Config.read(GGUFFile(main).fields) for main in mains)
    for name in ("mode", "size", "speakers", "languages", "codec_ids", "text_ids", "talker", "predictor"):
        assert getattr(ours, name) == getattr(original, name)


@pytest.mark.parametrize(("gone", "message"), [(MMPROJ, "no whole mmproj"), (BACKBONE, "no whole backbone")])
def test_half_a_pair_is_refused(gone, message, hub, pair):
    (pair / gone).write_bytes((pair / gone).read_bytes()[:-1000])
    with pytest.raises(qtts.ModelError, match=message):
        install_as(str(pair), "mine")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("a.gen.code.out_embd.weight", np.flipud, "belongs to another model"),
        ("a.gen.code.out_embd.weight", lambda table: table[:, :64], "belongs to another model"),
        ("a.gen.code.blk.0.attn_q.bias", lambda absent: np.ones(128, np.float32), "attn_q.bias.*unknown to qtts"),
    ],
)
def test_an_mmproj_that_does_not_fit_is_refused(name, change, message, pair, published):
    rewritten(published / MMPROJ, pair / MMPROJ, lambda _, tensors: tensors.update({name: change(tensors.get(name))}))
    with pytest.raises(qtts.ModelError, match=message):
        convert(pair, pair / "out")


def test_what_is_meant_is_never_guessed(pair, published):
    with pytest.raises(qtts.OptionError, match=r"no model in q5_k_m.*bf16, q4_0, q8_0"):
        convert(published, pair / "out", "q5_k_m")
    shutil.copy(published / f"{NAME}-bf16.gguf", pair / "Tuned-bf16.gguf")
    shutil.copy(published / f"mmproj-{NAME}-bf16.gguf", pair / "Tuned.mmproj-bf16.gguf")
    for quant in (None, "f16"):
        with pytest.raises(qtts.ModelError, match=r"several models.*Name one"):
            convert(pair, pair / "out", quant)
    assert types_of(convert(pair / "Tuned-bf16.gguf", pair / "out")) == ("BF16", "BF16", "bf16")


@pytest.mark.parametrize(
    ("architecture", "keys", "engine"),
    [
        ("pockettts", {}, "llama.cpp"),
        ("clip", {"clip.gen.audio.projector_type": "pockettts_gen"}, "llama.cpp"),
        ("pocket-tts", {"pocket_tts.has_voice_cloning": 1}, "CrispASR"),
    ],
)
def test_other_engines_pocket_files_are_named(architecture, keys, engine, hub, tmp_path):
    path = write(tmp_path / "model.gguf", architecture, keys, {"weight": (np.ones((8, 32), "f"), TensorType.F16)})
    for door in (qtts.load, lambda path: install_as(str(path), "mine"), lambda path: convert(path, tmp_path / "out")):
        with pytest.raises(qtts.ModelError, match=f"is Pocket TTS made for {engine}"):
            door(path)


def test_a_whole_checkpoint_outranks_a_pair_unless_only_the_pair_has_what_is_asked(pair):
    source, parts = Source(pair), ([BACKBONE], [MMPROJ])
    (pair / "config.json").write_text("{}")
    assert find_parts(source, None, None) == parts
    (pair / "model.safetensors").touch()
    assert find_parts(source, None, None) is None
    assert find_parts(source, BACKBONE, None) == find_parts(source, None, "q4_k_m") == parts


def test_the_converters_own_names_are_paired_and_others_get_a_remedy(pair, published):
    """It puts the size elsewhere in a backbone's name than in an mmproj's."""
    backbone = (pair / BACKBONE).rename(pair / "Qwen3-TTS-1.7B-12Hz-Base-Q8_0.gguf")
    shutil.copy(published / f"mmproj-{NAME}-bf16.gguf", pair / "mmproj-Qwen3-TTS-12Hz-0.6b-Base-Q8_0.gguf")
    assert types_of(convert(backbone, pair / "out")) == ("Q8_0", "Q8_0", "q8_0")
    with pytest.raises(qtts.ModelError, match="a folder of their own"):
        convert(backbone.rename(pair / "tuned.gguf"), pair / "out")


def test_the_floats_that_only_llama_needs_in_a_quantised_predictor_get_8_bits(pair, published):
    def edit(keys, tensors):
        tensors.update({name: (each, TensorType.Q8_0) for name, each in tensors.items() if "code.blk.0.ffn_up" in name})

    rewritten(published / MMPROJ, pair / MMPROJ, edit)
    assert GGUFFile(convert(pair, pair / "out")).info("code_pred.blk.0.ffn_down.weight").type is TensorType.Q8_0


def test_a_type_that_qtts_does_not_write_is_kept_when_only_the_vocoder_is_chosen(hub, pair):
    main = convert(pair, pair / "out")
    main.with_suffix(".sha256").unlink()
    main = main.rename(main.with_name("model-Q4_K_M.gguf"))
    kept = find_model(install_as(str(main), "mine", vocoder="f32"))[1]
    assert (kept.name, kept.read_bytes()) == (main.name, main.read_bytes())


def test_a_rounding_is_named_once(pair):
    assert types_of(convert(convert(pair, pair / "out"), pair / "wide", "f32")) == ("F32", "F32", "q8_0")
