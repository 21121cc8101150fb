"""A fast CPU backend for JAX and other PJRT clients.

Installing the package is enough: JAX and cyxla find it through entry points. Other clients need `library_path()`.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

__all__ = ["CREATE_OPTIONS", "PLATFORM", "library_path"]

PLATFORM = "cpu"
"""The PJRT platform name."""

CREATE_OPTIONS: Mapping[str, int] = {"asynchronous": False, "cpu_device_count": 1}
"""The options with which cyxla creates its client. Its runs are complete when their calls return."""


def library_path() -> str:
    """The path of the PJRT plugin."""
    name = {"darwin": "libpjrt_rust_cpu.dylib", "win32": "pjrt_rust_cpu.dll"}.get(sys.platform, "libpjrt_rust_cpu.so")
    package = Path(__file__).resolve().parent
    # The second place serves an editable install.
    for folder in (package, package.parent.parent / "target" / "release"):
        if (folder / name).is_file():
            return str(folder / name)
    raise FileNotFoundError(f"{package / name} is missing: install pjrt-rust-cpu again")
