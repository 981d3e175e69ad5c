"""NVRTC from the extras `cuda12` and `cuda13`, whose folders are on no library path."""

import contextlib
import ctypes
import functools
import importlib.util
from pathlib import Path

# The first of a pair loads the second by name.
NAMES = ["libnvrtc.so.1[23]", "libnvrtc-builtins.so.1[23].*", "nvrtc64_1[23]0_0.dll", "nvrtc-builtins64_*.dll"]
FOLDERS = ["cuda_nvrtc/lib", "cu13/lib", "cuda_nvrtc/bin", "cu13/bin/x86_64"]


@functools.cache
def load() -> None:
    """Once a library is in the process, the engine finds it by its name."""
    package = importlib.util.find_spec("nvidia")
    for root in (package and package.submodule_search_locations) or []:
        for path in (path for folder in FOLDERS for name in NAMES for path in Path(root, folder).glob(name)):
            # The engine then reports that there is no NVRTC.
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(path))
