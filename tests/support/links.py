"""Symbolic links, which Windows allows only in Developer Mode, and Wine pretends to make."""

import contextlib
import shutil

import pytest


def try_link(path, target):
    with contextlib.suppress(OSError):
        path.symlink_to(target, target_is_directory=target.is_dir())
    return path.is_symlink()


def link_or_skip(path, target):
    if not try_link(path, target):
        pytest.skip("this system makes no symbolic links")


def link_or_copy(path, folder):
    if not try_link(path, folder):
        shutil.copytree(folder, path)
