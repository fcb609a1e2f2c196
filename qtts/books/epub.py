"""An EPUB as chapters."""

import contextlib
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from qtts.books.container import DAMAGE, Container
from qtts.books.document import Document
from qtts.errors import TextError, one_line

if TYPE_CHECKING:
    from qtts.books.package import Package


@contextlib.contextmanager
def _opened(source: bytes | IO[bytes] | Path, origin: str) -> Iterator["Package"]:
    from qtts.books.package import Package

    try:
        if isinstance(source, Path):
            yield Package(Container(source, origin))
        else:
            with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
                yield Package(Container(archive, origin))
    except TextError:
        raise
    except DAMAGE as error:
        raise TextError(
            f"{origin} is damaged or is not an EPUB ({one_line(error)}). Give an EPUB, plain text or markdown."
        ) from error
    except OSError as error:
        raise TextError(f"A file of {origin} cannot be read ({one_line(error)}). Check its permissions.") from error


def read_epub(source: bytes | IO[bytes] | Path, origin: str) -> Document:
    """`source` is an EPUB file or its contents, or a folder that one was unpacked into."""
    from qtts.books.epub_metadata import read_metadata
    from qtts.books.sections import chapters_of

    with _opened(source, origin) as package:
        blocks, (tables, landmarks) = package.blocks(), package.navigation()
        metadata = read_metadata(package, landmarks)
    return Document(chapters_of(blocks, metadata.title, tables, landmarks), metadata)
