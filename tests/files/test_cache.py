import errno

import pytest

from qtts.files import cache


@pytest.fixture
def source(home, tmp_path):
    (tmp_path / "model").write_text("weights")
    return tmp_path / "model"


@pytest.fixture
def writes():
    return []


@pytest.fixture
def derive(source, writes):
    def write(path):
        writes.append(path)
        path.write_text(source.read_text().upper() + ".")

    return lambda key=1, kind="upper": cache.derived(source, kind, key, write, lambda path: "." in path.read_text())


def test_a_file_is_derived_once_for_each_kind(derive, writes):
    assert [derive(kind=kind).read_text() for kind in ("a", "b", "a", "b")] == ["WEIGHTS."] * 4
    assert len(writes) == 2


def test_a_new_key_or_source_replaces_the_old_file(derive, source):
    first, second = derive(1), derive(2)
    source.write_text("other weights")
    assert derive(2).read_text() == "OTHER WEIGHTS."
    assert not first.exists() and not second.exists()


@pytest.mark.parametrize("damage", [lambda path: path.write_text("WEI"), lambda path: path.unlink()])
def test_a_damaged_file_is_derived_again(derive, damage):
    damage(derive())
    assert derive().read_text() == "WEIGHTS."


def test_pruning_drops_only_what_has_lost_its_source(derive, source):
    path = derive()
    cache.prune()
    assert path.exists()
    source.unlink()
    cache.prune()
    assert not path.parent.exists()


def test_an_unwritable_cache_is_a_warning(derive, home, caplog):
    home.write_text("a file where the folder should be")
    assert derive() is None
    assert "without a cache" in caplog.text
    assert cache.kernel_folder() is None


def test_a_full_disk_is_a_warning_and_leaves_nothing(source, home, caplog):
    def write(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    assert cache.derived(source, "upper", 1, write, lambda path: True) is None
    assert "No space left" in caplog.text
    assert not list(home.rglob("*upper*"))


def test_pruning_leaves_another_programs_folder(home):
    theirs = home / "cache" / "models" / "theirs"
    theirs.mkdir(parents=True)
    (theirs / "source").write_text("a remark, and no path")
    cache.prune()
    assert (theirs / "source").exists()
