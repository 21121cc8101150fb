"""Builds the library with cargo, and puts it in a wheel that serves every Python 3."""

import json
import os
import platform
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
OLDEST_GLIBC = (2, 17)


def build_library() -> Path:
    """The library that PJRT_RUST_CPU_PREBUILT names, or else one fresh from cargo."""
    if prebuilt := os.environ.get("PJRT_RUST_CPU_PREBUILT"):
        return Path(prebuilt)
    command = ["cargo", "build", "--release", "--package=pjrt-rust-cpu", "--message-format=json-render-diagnostics"]
    try:
        output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    except FileNotFoundError:
        raise SystemExit("building pjrt-rust-cpu needs Rust, and `cargo` is not on the PATH") from None
    messages = [json.loads(line) for line in output.splitlines()]
    return next(Path(m["filenames"][0]) for m in messages if m.get("target", {}).get("name") == "pjrt_rust_cpu")


def needed_glibc(library: Path) -> tuple[int, int] | None:
    """The newest symbol version that the library asks of glibc, if it uses glibc."""
    found = re.findall(rb"(?<=\0)GLIBC_(\d+)\.(\d+)[.\d]*\0", library.read_bytes())
    return max(OLDEST_GLIBC, *((int(major), int(minor)) for major, minor in found)) if found else None


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class BuildWithLibrary(build_py):
    library: Path | None = None

    def run(self) -> None:
        super().run()
        self.library = build_library()
        if not self.editable_mode:
            self.copy_file(str(self.library), str(Path(self.build_lib, "pjrt_rust_cpu", self.library.name)))


class WheelForEveryPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        system = super().get_tag()[2]
        library = getattr(self.get_finalized_command("build_py"), "library", None)
        if not self.plat_name_supplied and sys.platform == "linux" and library and (glibc := needed_glibc(library)):
            system = f"manylinux_{glibc[0]}_{glibc[1]}_{platform.machine()}"
        return "py3", "none", system


setup(
    version=tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"],
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": WheelForEveryPython},
)
