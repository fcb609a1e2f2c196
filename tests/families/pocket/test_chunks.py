"""What the model is given of a text. test_official.py compares it with the official package."""

from pathlib import Path

import pytest

import qtts
from qtts.families.pocket.chunks import Chunker
from qtts.families.pocket.config import TextHabits
from qtts.families.pocket.variants import variant_config
from qtts.files.fields import Fields
from qtts.text.tokenizer import count_tokens, open_tokenizer
from support.pocket_cases import ALWAYS, SENTENCES
from support.pocket_texts import SIZE, TOKENIZERS


def chunks(text, variant="english"):
    tokenizer = open_tokenizer(TOKENIZERS["unigram.json"](), Path("tokenizer.json"))
    chunker = Chunker(tokenizer, TextHabits.read(Fields(variant_config(variant), Path(variant))))
    return [tokenizer.decode(ids) for ids, _ in chunker.chunks(text)]


@pytest.mark.parametrize(
    ("variant", "text", "expected"),
    [
        ("english", " it’s\nlate ", ["It's late."]),
        ("english", "wait, —", ["Wait."]),
        ("english", "It costs 3.50", ["It costs 3.50."]),
        ("french", "«oui ?», dit-il; voilà", ["Oui ? dit-il, voilà."]),
        ("french", "«»", []),
    ],
)
def test_text_is_tidied(variant, text, expected):
    assert chunks(text, variant) == expected


def test_a_long_text_is_cut_at_stops_and_a_long_sentence_at_commas():
    assert len(parts := chunks(SENTENCES)) == 2 and " ".join(parts) == SENTENCES
    clause = "and then the rain came down on the little town by the sea"
    assert chunks(f"{clause}, {clause}") == [f"{clause.capitalize()}."] * 2


@pytest.mark.parametrize("name", TOKENIZERS)
def test_tokens_are_counted(name):
    assert count_tokens(TOKENIZERS[name](), Path(name)) == SIZE


@pytest.mark.parametrize("definition", [b"", b"no model", b'{"model": 3}', b'{"\xff'])
def test_a_damaged_tokenizer_is_refused(definition, tmp_path):
    (path := tmp_path / "file").write_bytes(definition)
    with pytest.raises(qtts.ModelError, match=r"as a tokenizer|empty"):
        open_tokenizer(definition, path)


def test_raw_text_that_cannot_be_spoken_is_an_error(pocket_model):
    with qtts.load(pocket_model("french")) as tts:
        with pytest.raises(qtts.TextError, match="Leave out raw"):
            tts.speak("word " * 3000, raw=True)
        with pytest.raises(qtts.TextError, match="nothing to speak"):
            tts.speak("«»", raw=True)
        assert len(tts.speak("Oui.", eos_threshold=ALWAYS).samples)
