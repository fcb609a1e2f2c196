import pytest

from qtts.errors import TextError
from qtts.text.decoding import decode_pieces, decode_text

TEXT = "Café at nine.\n\n早上好 🙂\nBye.\n"
FORMS = [(mark, name) for mark in ("", "\ufeff") for name in ("utf-8", "utf-16-le", "utf-16-be")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("mark", "encoding"), [*FORMS, ("\ufeff", "utf-32-le"), ("\ufeff", "utf-32-be")])
def test_every_form_gives_one_text_whole_or_byte_by_byte(mark, encoding, ending):
    data = (mark + TEXT.replace("\n", ending)).encode(encoding)
    assert decode_text(data, "it") == TEXT
    assert "".join(decode_pieces((bytes([byte]) for byte in data), "it")) == TEXT


def test_unmarked_utf16_that_is_also_valid_utf8():
    assert decode_text("Привет".encode("utf-16-le"), "it") == "Привет"


def test_a_legacy_encoding_is_read_only_when_named():
    with pytest.raises(TextError, match=r"byte 3.*ambiguous.*cp1252"):
        decode_text(b"Caf\xe9 noir", "it")
    assert decode_text(b"Caf\xe9 noir", "it", "cp1252") == "Café noir"


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [(b"a", "hex", "no encoding"), ("Hello".encode("utf-32-le"), None, "zero"), (b"Hello \xc3", None, "byte 6")],
)
def test_refusals(data, encoding, message):
    with pytest.raises(TextError, match=message):
        decode_text(data, "it", encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "text", ["Hi", "12\n", "Γειά σου", "مرحبا", "“Yes,” she said.", "早上好。\n", "\x1b[1mHi\x1b[0m\a", "a +AGE- ~{b~}"]
)
def test_short_texts(text, encoding):
    assert decode_text(text.encode(encoding), "it") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Café", "cp1252"), ("Привет", "cp1251"), ("早上好今天", "gb18030"), ("おはよう", "shift_jis")],
)
@pytest.mark.parametrize("times", [1, 2000])
def test_a_legacy_encoding_is_never_guessed(text, encoding, times):
    with pytest.raises(TextError, match="ambiguous"):
        decode_text(text.encode(encoding) * times, "it")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_mark_outranks_the_name(encoding):
    assert decode_text("Café".encode(encoding), "it", "cp1252") == "Café"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["é🙂é🙂 早上好", "🙂"])
def test_a_marked_pipe_cut_anywhere(text, encoding):
    data = text.encode(encoding)
    for cut in range(len(data)):
        assert "".join(decode_pieces([data[:cut], data[cut:]], "it")) == text


def test_a_pipe_is_decoded_before_its_second_block():
    blocks = iter([b"Hi. ", b"Bye."])
    assert next(decode_pieces(blocks, "it")) == "Hi. "
    assert list(blocks) == [b"Bye."]
