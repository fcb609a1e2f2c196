"""Users' files hold these values, so they must not change."""

import hashlib
import zlib

from qtts.files import hashes


def test_names_and_values_keep_their_tags():
    assert hashes.of_name("abc", 12) == "ba7816bf8f01"
    assert hashes.of_values("a", [1]) == hashlib.sha256(b"('a', [1])").hexdigest()[:16]


def test_a_small_file_is_hashed_whole(tmp_path):
    (path := tmp_path / "file").write_bytes(b"abc")
    assert hashes.of_file(path) == hashlib.sha256(b"abc").hexdigest()
    assert hashes.fingerprint(path) == hashlib.sha256(b"3abc").hexdigest()
    assert hashes.quick_checksum(path) == b"3 %08x" % zlib.crc32(b"abc")


def test_a_large_files_fingerprint_is_of_64_blocks(tmp_path):
    blocks = [bytes([number]) * 65536 for number in range(128)]
    (path := tmp_path / "file").write_bytes(b"".join(blocks))
    assert hashes.fingerprint(path) == hashlib.sha256(b"8388608" + b"".join(blocks[::2])).hexdigest()
