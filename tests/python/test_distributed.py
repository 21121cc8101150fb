"""Jobs of several processes, on the loopback address."""

import importlib.metadata
import os
import re
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
PRELUDE = """
import os, signal, sys, time, jax, numpy as np
from jax import lax, numpy as jnp, P
address, count, rank = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
jax.distributed.initialize(
    address, count, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
)
mesh = jax.sharding.Mesh(jax.devices(), "i")
def put(x, *spec):
    return jax.make_array_from_callback(x.shape, jax.NamedSharding(mesh, P(*spec)), x.__getitem__)
def total():
    return float(jnp.sum(put(np.arange(12.0), "i")))
def report(work):
    try:
        print(work(), flush=True)
    except Exception as error:
        print(error, flush=True)
def leave_at_once():
    # Without JAX's farewell, which waits for every process. The coordinator is the last to go.
    time.sleep(0 if rank else 1)
    os._exit(0)
"""


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def job(script, count=2, devices=1, lost=(), **variables):
    """What each process prints. Those that are `lost` are not waited for."""
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices), **variables}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), free_address(), str(count)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    children = [subprocess.Popen([*command, str(rank)], env=environment, **pipes) for rank in range(count)]
    try:
        ended = [(child, *child.communicate(timeout=120)) for rank, child in enumerate(children) if rank not in lost]
    finally:
        for child in children:
            child.send_signal(signal.SIGKILL)
            child.wait()
    assert all(child.returncode == 0 for child, *_ in ended), [errors for *_, errors in ended]
    return [output.strip() for _, output, _ in ended]


TRAINING = """
    random = np.random.default_rng(0)
    x, *weights = (random.normal(size=(384, 384)).astype("f") / 20 for _ in range(4))
    def loss(weights, x):
        for w in weights:
            x = jnp.tanh(x @ w) + jnp.roll(x, 1, 0)
        return (x**2).sum()
    gradient = jax.jit(jax.grad(loss), compiler_options={"xla_disable_hlo_passes": "merge_devices"})
    expected = gradient(weights, x)
    import hashlib
    from jax.experimental import multihost_utils
    for spec in [(), ("i",), (None, "i")]:
        found = gradient([put(w, *spec) for w in weights], put(x, "i"))
        found = [multihost_utils.process_allgather(own, tiled=True) for own in found]
        np.testing.assert_allclose(found, expected, atol=1e-4 * abs(np.array(expected)).max())
        print(hashlib.sha256(np.array(found)).hexdigest())
"""


def test_gradients_have_the_same_bits_however_the_devices_are_shared_out(tmp_path):
    outputs = job(TRAINING, 1, 6) + job(TRAINING, 2, 3, XLA_FLAGS=f"--xla_dump_to={tmp_path}") + job(TRAINING, 3, 2)
    assert len(set(outputs)) == 1 and len(outputs[0].split()) == 3
    assert any("beside the next" in plan.read_text() for plan in tmp_path.glob("*thunks*"))


def test_a_callback_runs_in_one_process_and_all_get_its_result():
    script = """
        def noisy(x):
            print("called")
            return x + rank + 1
        print(jax.jit(lambda x: jax.pure_callback(noisy, x, x).sum())(put(np.arange(4.0, dtype="f"), "i")))
    """
    assert job(script) == ["called\n10.0", "10.0"]


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"])
def test_a_lost_peer_is_named_to_all_the_others(fate):
    script = f"""
        total()
        jax._src.distributed.global_state.client.wait_at_barrier("ready", 60_000)
        if rank == 2:
            os.kill(os.getpid(), signal.{fate})
        report(total)
        report(total)
        leave_at_once()
    """
    for output in job(script, 3, lost=[2], PJRT_RUST_CPU_PEER_TIMEOUT="4"):
        assert len(re.findall(r"the job has failed: .*process 2 \(on ", output)) == 2, output


def test_a_busy_peer_is_waited_for():
    assert job("time.sleep(6 * rank); print(total())", PJRT_RUST_CPU_PEER_TIMEOUT="3") == ["66.0"] * 2


def test_a_peer_that_runs_another_program_is_named():
    script = "report(lambda: float(jax.jit(lambda x: (x * (2.0 + rank)).sum())(put(np.ones(4), 'i'))))"
    assert all(re.search(r"process \d \(on .*\) runs another program", output) for output in job(script))


def test_a_peer_that_has_left_is_named():
    first, _ = job("total()\nif rank == 0: report(total)")
    assert re.search(r"process 1 \(on .*\) has left the job", first)


def test_a_failure_in_one_process_reaches_the_other():
    script = """
        def fail(x):
            raise ValueError("the disk is full")
        report(lambda: float(jax.jit(lambda x: jax.pure_callback(fail, x, x).sum())(put(np.ones(4, "f"), "i"))))
    """
    first, second = job(script)
    assert "the disk is full" in first and re.search(r"in process 0 \(on .*\), .* has failed", second)


def test_without_mpi_only_what_crosses_processes_fails():
    for output in job("print(jnp.ones(3).sum()); report(total)", PJRT_RUST_CPU_MPI="/nowhere/libmpi_abi.so"):
        assert output.startswith("3.0") and "/nowhere/libmpi_abi.so" in output
        assert "pip install 'pjrt-rust-cpu[distributed]'" in output


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_job_on_one_machine_shares_its_cores_and_leaves_no_port_or_file_open():
    script = """
        total()
        jax.jit(lambda x: x @ x)(np.ones((1000, 1000), "f")).block_until_ready()
        links = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
        for table in ("tcp", "tcp6", "udp", "udp6"):
            for fields in map(str.split, open(f"/proc/net/{table}").readlines()[1:]):
                if any(link.endswith(f"socket:[{fields[9]}]") for link in links):
                    assert fields[1].split(":")[0].endswith("0100007F"), fields
        mapped = [line for line in open("/proc/self/maps") if "/dev/shm/" in line]
        assert mapped and all("(deleted)" in line for line in mapped), mapped
        assert "PMI_FD" not in os.popen("env").read()
        names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
        print(1 + sum(name.startswith("pjrt-cpu") for name in names))
    """
    alone = int(job(script.replace("mapped and ", ""), 1)[0])
    assert sum(map(int, job(script))) <= max(alone, 2)


def test_the_example_learns_as_it_does_alone_when_mpiexec_starts_it():
    mpiexec = next(file.locate() for file in importlib.metadata.files("mpich") if file.name == "mpiexec.gforker")

    def train(count):
        command = [mpiexec, "-n", str(count), sys.executable, EXAMPLES / "train_distributed.py", "--steps=20"]
        output = subprocess.check_output([*command, "--coordinator", free_address()], text=True, timeout=120)
        return [float(loss) for loss in re.findall(r"loss (\S+)", output)]

    losses, alone = train(2), train(1)
    assert losses == pytest.approx(alone, abs=2e-3) and losses[-1] < losses[0]
