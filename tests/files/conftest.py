import gguf
import pytest


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty QTTS_HOME."""
    monkeypatch.setenv("QTTS_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def foreign_gguf(tmp_path):
    """Writes a file with the `gguf` package. A tensor is an array, or its stored rows and their type."""

    def write(tensors, add_keys=lambda writer: None):
        path = tmp_path / "foreign.gguf"
        writer = gguf.GGUFWriter(path, "example")
        add_keys(writer)
        for name, tensor in tensors.items():
            stored, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
            writer.add_tensor(name, stored, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    return write
