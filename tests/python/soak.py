"""Mixes asynchronous runs, donation, interrupts and forks on several threads, and checks every result.

python tests/python/soak.py SECONDS
"""

import os
import random
import signal
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

SIZES = (3, 2_000, 300_000)


def advance(trips, x):
    return jax.lax.fori_loop(0, trips, lambda _, y: y[::-1] + 1, x)


KEEPING, DONATING = jax.jit(advance), jax.jit(advance, donate_argnums=1)
CALLING = jax.jit(lambda trips, x: jax.pure_callback(np.copy, x, advance(trips, x)))


def chain(rng):
    """Queues some runs, and checks those of their results that are left."""
    x, total, kept = jnp.asarray(np.zeros(rng.choice(SIZES), np.int32)), 0, []
    for _ in range(rng.randrange(1, 40)):
        step, trips = rng.choice((KEEPING, DONATING, DONATING, CALLING)), rng.choice((1, 3, 100))
        if step is not DONATING:
            kept.append((x, total))
        x, total = step(trips, x), total + trips
    for array, expected in [*kept, (x, total)]:
        assert (np.asarray(array) == expected).all()
    return len(kept) + 1


def interrupt(rng):
    step, x = rng.choice((KEEPING, DONATING, CALLING)), jnp.asarray(np.zeros(rng.choice(SIZES), np.int32))
    try:
        signal.setitimer(signal.ITIMER_REAL, rng.uniform(0.02, 0.05))
        rng.choice((np.asarray, jax.block_until_ready))(step(2**31 - 1, x))
    except KeyboardInterrupt:
        return
    raise AssertionError("the loop ended")


def fork(rng):
    y = KEEPING(100, np.zeros(SIZES[-1], np.int32))
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        os._exit(int(np.asarray(KEEPING(100, y))[0] != 200))
    assert os.waitpid(child, 0)[1] == 0


def resident_megabytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def main(seconds):
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    rng, end, counts, sizes = random.Random(0), time.monotonic() + seconds, [0, 0, 0], []
    for size in SIZES:
        for step in (KEEPING, DONATING, CALLING):
            step(1, step(1, jnp.asarray(np.zeros(size, np.int32))))
    KEEPING(1, KEEPING(1, np.zeros(SIZES[-1], np.int32))).block_until_ready()
    with ThreadPoolExecutor(3) as threads:
        while time.monotonic() < end:
            others = [threads.submit(chain, random.Random(rng.random())) for _ in range(3)]
            interrupt(rng)
            counts[0] += chain(rng) + sum(other.result() for other in others)
            # jaxlib's own locks must be free at a fork, so the other threads rest.
            fork(rng)
            counts[1:] = counts[1] + 1, counts[2] + 1
            sizes.append(resident_megabytes())
    half = len(sizes) // 2
    print(f"{counts[0]} results right, {counts[1]} interrupts, {counts[2]} forks")
    print(f"resident memory at least {min(sizes[half // 2 : half + 1])} MB, and later {min(sizes[-half // 2 :])} MB")


if __name__ == "__main__":
    main(float(sys.argv[1]))
