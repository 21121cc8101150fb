import os
import subprocess
import sys
import textwrap

import pytest

os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4", PJRT_RUST_CPU="1")


@pytest.fixture
def python():
    """Runs a script in a fresh interpreter with these variables set, or unset if None."""

    def run(script, fails=False, **variables):
        environment = {**os.environ, "JAX_NUM_CPU_DEVICES": None, **variables}
        environment = {name: str(value) for name, value in environment.items() if value is not None}
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == int(fails), done.stderr
        return done.stderr if fails else done.stdout.strip()

    return run
