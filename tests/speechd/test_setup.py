"""`qtts speechd --install` and `--uninstall`."""

import os
import shlex
import sys
from types import SimpleNamespace

import pytest

import qtts
from qtts.cli import main
from qtts.speechd import setup
from support.hub import empty_home
from support.piper import write_voice

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="speech-dispatcher is for Linux")


@pytest.fixture
def user(monkeypatch, tmp_path, qtts_home):
    empty_home(monkeypatch, tmp_path / "it's home", qtts_home)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "local" / "share"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")  # so that it is put back
    monkeypatch.setattr(setup, "SYSTEM_CONFIG", system := tmp_path / "etc" / "speechd.conf")
    config = tmp_path / "config" / "speech-dispatcher" / "speechd.conf"
    for path in (system, config):
        path.parent.mkdir(parents=True)
    system.write_text('#AddModule "flite" "sd_flite" "flite.conf"\nInclude "clients/*.conf"\n')
    launcher = tmp_path / "local" / "libexec" / "speech-dispatcher-modules" / "sd_qtts"
    return SimpleNamespace(system=system, config=config, launcher=launcher)


def test_a_new_file_keeps_the_systems_settings_and_goes_again(user):
    setup.install([])
    lines = [line.partition("  #")[0] for line in user.config.read_text().splitlines()]
    assert lines == [
        f'Include "{user.system}"',
        "DefaultModule qtts",
        "Timeout 0",
        *map(bytes.decode, setup._KEEP_SIGNS),
    ]
    assert os.access(user.launcher, os.X_OK)
    assert setup.uninstall() and not user.config.exists() and not user.launcher.exists()
    assert not setup.uninstall()


@pytest.mark.parametrize("before", [b"", b"DefaultModule flite\r\n# caf\xe9\n"])
def test_the_users_lines_stay_from_before_and_after(user, before):
    if before:
        user.config.write_bytes(before)
    setup.install([])
    user.config.write_bytes(user.config.read_bytes() + b"DefaultRate 20")
    setup.install([])
    assert user.config.read_bytes().count(b"DefaultModule qtts") == 1
    setup.uninstall()
    assert user.config.read_bytes() == (before or b'Include "%s"\n' % bytes(user.system)) + b"DefaultRate 20\n"


@pytest.mark.parametrize("place", ["config", "system", "included"])
def test_it_names_itself_where_other_modules_are_named(user, place):
    path = getattr(user, place, user.system.parent / "clients" / "more.conf")
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'Include "{path}"\n addmodule "flite" "sd_flite" "flite.conf"\n')
    setup.install([])
    assert 'AddModule "qtts" "sd_qtts"' in user.config.read_text()


@pytest.mark.parametrize(("line", "is_kept"), [('"char"', False), ('"all"', True), ("none", True)])
def test_only_the_shipped_treatment_of_signs_is_changed(user, line, is_kept):
    user.config.write_text(f'# SymbolsPreproc "all"\nSymbolsPreproc {line}\nSymbolsPreprocFile "emojis.dic"\n')
    setup.install([])
    assert ('SymbolsPreproc "no"' not in user.config.read_text()) == is_kept


@pytest.mark.parametrize("ending", ["EndClient\n", "#EndClient\n", ""])
def test_its_lines_are_in_no_section_of_the_users(user, ending):
    user.config.write_text(before := f'BeginClient "a:*"\nEndClient\nBeginClient "b:*"\nDefaultRate 9\n{ending}')
    setup.install([])
    above = user.config.read_text().partition("DefaultModule qtts")[0]
    assert above.count("BeginClient") == above.count("\nEndClient")
    assert setup.uninstall() and user.config.read_text() == before


def test_an_edited_launcher_is_neither_replaced_nor_deleted(user):
    setup.install([])
    user.launcher.write_text(edited := user.launcher.read_text().replace("exec", "exec nice"))
    for change in (lambda: setup.install([]), setup.uninstall):
        with pytest.raises(qtts.OutputError, match="has been edited"):
            change()
    assert user.launcher.read_text() == edited


def test_the_command_sets_up_only_a_voice_that_speaks_and_keeps_its_flags(user, tmp_path, monkeypatch, capsys):
    pytest.importorskip("piper")
    voice = write_voice(tmp_path, "en_US-pair-low", ["ann", "bob"])
    monkeypatch.chdir(voice.parent)
    (tmp_path / "it's home" / "settings.toml").write_text("volume = 2")  # which stays there
    for flags in ([], ["-m", voice.name, "--voice", "nobody"]):
        assert main(["speechd", "--install", *flags]) == 1 and not user.config.exists()
    assert main(["speechd", "--install", "-m", voice.name, "--voice", "bob", "--speed", "1.5"]) == 0
    words = shlex.split(user.launcher.read_text(), comments=True)
    assert words[words.index("speechd") + 1 :] == [f"--model={voice}", "--voice=bob", "--speed=1.5"]
    assert f"QTTS_HOME={tmp_path}/it's home" in words
    user.system.unlink()
    assert main(["speechd", "--uninstall"]) == 0 and main(["speechd", "--install"]) == 1
    assert "apt install speech-dispatcher" in capsys.readouterr().err
