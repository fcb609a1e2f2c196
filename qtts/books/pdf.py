"""A PDF as a book."""

from qtts.books.document import Document
from qtts.books.plain import read_plain
from qtts.books.prose import Block
from qtts.errors import TextError, import_extra, one_line


def read_pdf(data: bytes, origin: str) -> Document:
    pdfium = import_extra("pypdfium2", "pdf", "Reading a PDF")
    try:
        with pdfium.PdfDocument(data) as pdf:
            text = "\n".join(page.get_textpage().get_text_range() for page in pdf)
    except pdfium.PdfiumError as error:
        raise TextError(f"Cannot read {origin} as a PDF ({one_line(error)}). Get a new copy.") from error
    if not text.strip():
        raise TextError(f"{origin} holds no text, so it may be a scan. Run OCR on it first, such as ocrmypdf.")
    return read_plain(Block("paragraph", text.replace("\ufffe", "")).markdown)
