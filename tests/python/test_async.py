"""Runs that outlast their call: order, donation, Ctrl-C, forks and the exit."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

PRELUDE = """
import os, signal, threading, time
import jax, jax.numpy as jnp, numpy as np
from jax import lax
from pjrt_rust_cpu import _library

def count(limit, x):
    return lax.while_loop(lambda x: x[0] < limit, lambda x: x[::-1] + 1, x)

counted = jax.jit(count)
small, large = np.zeros(3, np.float32), np.zeros(50_000, np.float32)
NEVER = np.float32("inf")

def soon(number=signal.SIGINT):
    threading.Timer(0.15, os.kill, (os.getpid(), number)).start()

def interrupted(work):
    soon()
    try:
        work()
    except KeyboardInterrupt:
        return True
    return False

def settle():
    while _library.runs_in_flight.value:
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
assert counted(np.float32(2), small)[0] == counted(np.float32(2), large)[0] == 2
"""


@pytest.fixture
def script(python):
    return lambda text, **variables: python(PRELUDE + "if True:\n" + text, **variables)


def slow(x):
    """Takes some milliseconds, and adds one to each element."""
    return jax.lax.fori_loop(0, 200, lambda _, y: y[::-1], x + 1)


def test_a_long_run_returns_at_once_and_holds_up_only_what_needs_it(script):
    text = """
    y = counted(NEVER, small)
    later = y + 1
    copy = jax.device_put(y, jax.devices()[1])
    elsewhere = counted(np.float32(3000), jax.device_put(large, jax.devices()[1]))
    print(jnp.arange(4).sum(), elsewhere[0], y.is_ready(), later.is_ready(), copy.is_ready())
    """
    assert script(text, JAX_NUM_CPU_DEVICES=2, PJRT_RUST_CPU_THREADS=2) == "6 3000.0 False False False"


def test_async_dispatch_can_be_turned_off(python):
    option = "import jax; jax.config.update('jax_cpu_enable_async_dispatch', False)"
    text = """if True:
    print(counted(np.float32(5000), large).is_ready())
    print(interrupted(lambda: counted(NEVER, small)), counted(np.float32(1), small))
    """
    assert python(option + PRELUDE + text).split(maxsplit=2) == ["True", "True", "[1. 1. 1.]"]


def test_ctrl_c_ends_every_kind_of_wait_and_stops_the_run(script):
    text = """
    printing = jax.jit(lambda y: jax.debug.callback(lambda _: None, y))
    waits = [
        lambda y: y.block_until_ready(), lambda y: jax.block_until_ready([y, y + 1]), np.asarray, str,
        lambda y: float(y[0]), printing, lambda y: [y + 1 for _ in range(100)], lambda y: np.from_dlpack(y),
    ]
    for wait in waits:
        for x in (small, large):
            wait(counted(np.float32(1), x))
            y = counted(NEVER, x)
            assert interrupted(lambda: wait(y))
            settle()
    for use in (y.block_until_ready, lambda: np.asarray(y + 1), lambda: printing(y)):
        try:
            use()
        except jax.errors.JaxRuntimeError as error:
            print("interrupted" in str(error))
    print(counted(np.float32(5000), large)[0])
    """
    assert script(text).split() == ["True"] * 3 + ["5000.0"]


def test_ctrl_c_stops_a_run_on_the_calling_thread(script):
    text = """
    def each_trip(x):
        return lax.while_loop(lambda x: x[0] < NEVER, lambda x: jax.pure_callback(np.negative, x, x), x)

    def at_the_end(x):
        jax.debug.print("{}", count(NEVER, x), ordered=True)

    def in_lanes(x):
        jax.debug.print("{}", jax.vmap(lambda limit: lax.while_loop(lambda y: y < limit, jnp.cos, 0.0))(x).sum())

    limits = np.where(np.arange(50_000) == 49_999, NEVER, 0).astype(np.float32)
    for function, x in ((each_trip, small), (at_the_end, small), (at_the_end, large), (in_lanes, limits)):
        compiled = jax.jit(function).lower(x).compile()
        print(interrupted(lambda: compiled(x)))
    jax.effects_barrier()
    """
    assert script(text, PJRT_RUST_CPU_THREADS=2).split() == ["True"] * 4


def test_a_handler_that_does_not_raise_loses_no_run(script):
    text = """
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append(1))
    signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGINT))
    loud = jax.jit(lambda limit, x: (jax.debug.callback(lambda: None), count(limit, x))[1])
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    print(counted(np.float32(1e5), large)[0], loud(np.float32(1e5), large)[0], len(seen) > 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert script(text) == "100000.0 100000.0 True"


def test_ctrl_c_leaves_a_training_loop_its_state(script):
    text = """
    step = jax.jit(lambda x: lax.fori_loop(0, 1000, lambda _, y: y[::-1], x + 1), donate_argnums=0)
    state = jnp.asarray(large)
    for _ in range(4):
        state = step(state).block_until_ready()

    def train():
        global state
        for _ in range(8):
            state = step(state)
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        state.block_until_ready()
        time.sleep(60)

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        train()
    except KeyboardInterrupt:
        print(state[0])
    """
    assert script(text) == "12.0"


def test_a_process_forks_and_exits_with_runs_in_flight(script):
    text = """
    short = counted(np.float32(3000), large)
    if not os.fork():
        os._exit(int(np.asarray(short)[0] != 3000))
    endless = counted(NEVER, large)
    assert not endless.is_ready()
    if not os.fork():
        try:
            endless.block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            os._exit(int("forked" not in str(error) or np.asarray(counted(np.float32(3000), large))[0] != 3000))
        os._exit(1)
    print(os.wait()[1], os.wait()[1])
    """
    assert script(text) == "0 0"


def test_a_fast_producer_is_held_back(script):
    text = """
    most = 0
    def produce(x):
        global most
        y = counted(NEVER, small)
        for _ in range(1000):
            add(y, x)
            most = max(most, _library.runs_in_flight.value)

    add = jax.jit(lambda y, x: y + x[0])
    for x in (jnp.zeros(1), jnp.zeros(25 << 20)):
        add(small, x).block_until_ready()
        most = 0
        print(interrupted(lambda: produce(x)), most)
        settle()
    """
    assert script(text).split() == ["True", "32", "True", "3"]


def test_a_chain_of_donations_stays_in_place_and_spares_earlier_readers():
    step, read = jax.jit(slow, donate_argnums=0), jax.jit(slow)
    x = step(jnp.zeros(200_000))
    address, seen = x.unsafe_buffer_pointer(), []
    for _ in range(20):
        seen.append(read(x))
        x = step(x)
    assert [float(y[0]) for y in seen] == list(range(2, 22))
    assert float(x[0]) == 21 and x.unsafe_buffer_pointer() == address


def test_a_numpy_argument_may_be_refilled_when_the_call_returns():
    storage = np.zeros(200_016, np.float32)
    batch, step, results = storage[-storage.ctypes.data % 64 // 4 :][:200_000], jax.jit(slow), []
    for value in range(10):
        batch[:] = value
        results.append(step(batch))
    assert_array_equal([result.mean() for result in results], np.arange(1, 11))


def test_effects_follow_the_runs_that_they_read():
    seen = []
    note = jax.jit(lambda x: jax.debug.callback(lambda value: seen.append(int(value)), x[0], ordered=True))
    x, step = jnp.zeros(200_000), jax.jit(slow)
    for _ in range(5):
        x = step(x)
        note(x)
    assert seen == [1, 2, 3, 4, 5]
