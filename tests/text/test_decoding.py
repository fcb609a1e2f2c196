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
    named = None if mark or encoding == "utf-8" else encoding  # a pipe's first four bytes cannot show unmarked UTF-16
    assert "".join(decode_pieces((bytes([byte]) for byte in data), "it", named)) == TEXT


def test_unmarked_utf16_that_is_also_valid_utf8():
    assert decode_text("Привет, как дела?\n".encode("utf-16-le"), "it") == "Привет, как дела?\n"


def test_an_uncertain_encoding_is_read_only_when_named():
    with pytest.raises(TextError, match="uncertain: it may be"):
        decode_text(b"Caf\xe9 noir", "it")
    assert decode_text(b"Caf\xe9 noir", "it", "cp1252") == "Café noir"


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [(b"a", "hex", "no encoding"), ("Hello".encode("utf-32-le"), "utf-8", "zero"), (b"Hello \xc3", "utf-8", "byte 6")],
)
def test_refusals(data, encoding, message):
    with pytest.raises(TextError, match=message):
        decode_text(data, "it", encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "text", ["Hi", "12\n", "Γειά σου", "مرحبا", "“Yes,” she said.", "早上好。\n", "\x1b[1mHi\x1b[0m\a", "a +AGE- ~{b~}"]
)
def test_short_texts(text, encoding):
    assert decode_text(text.encode(encoding), "it") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Le moulin resta fermé tout l’hiver, et personne n’en approcha, sinon la fille du meunier. ", "cp1252"),
        ("Мельница стояла всю зиму, и никто к ней не подходил, кроме дочери мельника. ", "cp1251"),
        ("Мельница стояла всю зиму, и никто к ней не подходил, кроме дочери мельника. ", "koi8-r"),
        ("磨坊整个冬天都停着，除了磨坊主的女儿，没有人走近它。", "gb18030"),
        ("水車は冬のあいだ止まったままで、だれも近づきませんでした。", "shift_jis"),
    ],
)
def test_a_legacy_encoding_is_detected_in_a_file_but_not_in_a_pipe(text, encoding):
    assert decode_text(text.encode(encoding) * 20, "it") == text * 20
    with pytest.raises(TextError, match="not UTF-8 text"):
        list(decode_pieces([text.encode(encoding)], "it"))


def test_the_first_accent_may_come_late():
    text = "The mill stood still. " * 20_000 + "Café."
    assert decode_text(text.encode(), "it") == text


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
