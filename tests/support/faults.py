"""Full disks and kills."""

import contextlib
import os
import shutil

import pytest


@contextlib.contextmanager
def full_disk(size):
    """No file of this process can grow past `size` bytes, whichever library writes it."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def states_of(folder, copies):
    """Gives a list that fills with what a kill before each rename would leave of `folder`."""
    states = []

    def copying_first(rename):
        def renaming(*arguments):
            states.append(shutil.copytree(folder, copies / str(len(states))))
            rename(*arguments)

        return renaming

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        yield states


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}
