"""Which vector instructions the kernels use on this CPU."""

import ctypes
import os
import sys
from dataclasses import dataclass

from llvmlite import binding
from numba.core import config

from qtts.errors import OptionError

LANES = {"avx512vnni": 16, "avx512": 16, "avxvnni": 8, "avx2": 8, "neon-sdot": 4, "neon": 4, "portable": 4}
# Of the process, not the machine: Windows on Arm also runs an x86 Python.
IS_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))


@dataclass(frozen=True)
class KernelPath:
    name: str
    lanes: int  # float32 values in a register, and so rows in a strip of weights
    has_fma: bool
    has_half: bool

    @property
    def strips(self) -> int:
        """A tile of weights has as many strips as the registers have room for."""
        return {"neon-sdot": 4, "portable": 1}.get(self.name, 2)

    @property
    def tile_rows(self) -> int:
        return self.strips * self.lanes

    @property
    def unsigned_weights(self) -> bool:
        """VNNI multiplies unsigned by signed bytes, so 8-bit weights are stored plus 128."""
        return self.name.endswith("vnni")

    @property
    def adds_pairs(self) -> bool:
        """An x86 without VNNI multiplies and adds neighbours in pairs."""
        return self.name in ("avx512", "avx2")


def _os_reports_sdot() -> bool:
    """LLVM's list of features omits dotprod on a Raspberry Pi 5, so ask the OS."""
    if sys.platform == "darwin":
        return True
    if sys.platform == "win32":
        return bool(ctypes.windll.kernel32.IsProcessorFeaturePresent(43))  # PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "getauxval"):
        return False
    libc.getauxval.restype, libc.getauxval.argtypes = ctypes.c_ulong, [ctypes.c_ulong]
    return bool(libc.getauxval(16) >> 20 & 1)  # AT_HWCAP, HWCAP_ASIMDDP


def _compiler_features() -> set[str]:
    listed = config.CPU_FEATURES  # type: ignore[attr-defined]
    if listed is None:
        if not config.ENABLE_AVX:  # type: ignore[attr-defined]
            return set()
        try:
            listed = binding.get_host_cpu_features().flatten()
        except RuntimeError:
            return set()
    return {feature[1:] for feature in listed.split(",") if feature.startswith("+")}


def available_paths() -> list[str]:
    """The paths that this CPU can run, fastest first."""
    if IS_ARM:
        return ["neon-sdot", "neon", "portable"] if _os_reports_sdot() else ["neon", "portable"]
    features = _compiler_features()
    if not {"avx2", "fma", "f16c"} <= features:
        return ["portable"]
    wide = {"avx512f", "avx512bw", "avx512vl"} <= features
    wide_vnni = wide and "avx512vnni" in features
    runs = {"avx512vnni": wide_vnni, "avx512": wide, "avxvnni": wide_vnni or "avxvnni" in features}
    return [name for name, possible in runs.items() if possible] + ["avx2", "portable"]


def _choose() -> KernelPath:
    paths = available_paths()
    name = os.environ.get("QTTS_KERNELS") or paths[0]
    if name not in paths:
        raise OptionError(f"QTTS_KERNELS={name} cannot run on this CPU. Unset it, or use one of: {', '.join(paths)}.")
    native = name != "portable"
    return KernelPath(name, LANES[name], has_fma=native, has_half=native)


PATH = _choose()
CPU_NAME = binding.get_host_cpu_name()
