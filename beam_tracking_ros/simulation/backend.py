"""Loads Sionna RT on the CPU, after making sure of an LLVM that will not abort the process."""

import ctypes
import os
import sys
import typing
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

from beam_tracking_ros.common.errors import InputError, require

OLDEST_LLVM = 19
_VARIABLE = "DRJIT_LIBLLVM_PATH"
_WAY_OUT = (
    f"the ray tracer needs LLVM {OLDEST_LLVM} or newer: run `sudo apt install libllvm{OLDEST_LLVM}`, "
    f"or set {_VARIABLE} to such a libLLVM"
)


def find_llvm() -> Path:
    """The library that the environment names, else the oldest one that is new enough."""
    if named := os.environ.get(_VARIABLE):
        if fault := _fault(Path(named)):
            raise InputError(f"{named} ({_VARIABLE}): {fault}; {_WAY_OUT}")
        return Path(named)
    folders = [
        Path(sys.prefix, "lib"),
        *Path("/usr/lib").glob("*-linux-gnu"),
        Path("/usr/lib64"),
        Path("/usr/lib"),
    ]
    for library in (path for folder in folders for path in sorted(folder.glob("libLLVM.so.[0-9][0-9].*"))):
        # By name first: a library that is loaded to ask its version stays in the process.
        if int(library.name.split(".")[2]) >= OLDEST_LLVM and not _fault(library):
            return library
    raise InputError(f"no suitable libLLVM found; {_WAY_OUT}")


def _fault(library: Path) -> str | None:
    try:
        get_version = ctypes.CDLL(str(library)).LLVMGetVersion
    except OSError as error:
        return f"cannot be loaded ({error})"
    except AttributeError:
        return "not LLVM, or older than version 16"
    major = ctypes.c_uint()
    get_version(ctypes.byref(major), None, None)
    return f"version {major.value} is too old" if major.value < OLDEST_LLVM else None


def check_installation() -> None:
    """Name what is missing, without the seconds that loading Sionna takes."""
    if find_spec("sionna") is None:
        require("sionna.rt", "sim")
    os.environ[_VARIABLE] = str(find_llvm())  # read when Dr.Jit is imported


@cache
def ray_tracer() -> SimpleNamespace:
    """Dr.Jit, Mitsuba and Sionna RT as `dr`, `mi` and `rt`."""
    check_installation()
    if sys.version_info < (3, 11):  # Sionna RT installs there, but imports typing.Self
        typing.Self = require("typing_extensions", "sim").Self  # type: ignore[attr-defined]
    dr, mi = require("drjit", "sim"), require("mitsuba", "sim")
    mi.set_variant("llvm_ad_mono_polarized")
    dr.set_thread_count(1)  # a step is too small to share out; episodes run in parallel instead
    return SimpleNamespace(dr=dr, mi=mi, rt=require("sionna.rt", "sim"))
