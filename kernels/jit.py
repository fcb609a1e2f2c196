"""The one place that says how kernels are compiled and where the compiled code is kept."""

import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import config

from qtts.kernels.cpu import PATH

# No fastmath: a row's sums must run in one order, whatever shares its batch.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_settings_lock = threading.Lock()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only other kernels call."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small piece of an inner loop into each kernel that calls it."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function)


def cache_key() -> str:
    """numba misses edits to callees in other files, so compiled code is filed under a hash of them all."""
    digest = hashlib.sha256(repr((numba.__version__, PATH, vars(config).get("BOUNDSCHECK"))).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return f"{PATH.name}-{digest.hexdigest()[:16]}"


def compile_entry(function: Callable[..., Any], signature: Any, folder: Path | None) -> Any:
    """Compile a function that Python calls, or load it from `folder`."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    if folder is not None:
        # numba reads the setting once, here, so other users of numba never see the change.
        with _settings_lock:
            settings = vars(config)
            before, settings["CACHE_DIR"] = settings["CACHE_DIR"], str(folder)
            try:
                dispatcher.enable_caching()
            finally:
                settings["CACHE_DIR"] = before
    try:
        dispatcher.compile(signature)
    except OSError:
        if not dispatcher.signatures:  # otherwise only saving failed, and the code is ready
            raise
    dispatcher.disable_compile()
    return dispatcher
