"""Real third-party libraries, unchanged, as workloads for compare.py --workloads apps.

Each function imports its library and returns (function, args) for jax.jit(function)(*args).
Inputs are deterministic, nothing is downloaded, and jax_enable_x64 is expected to be on.
Versions are in apps-requirements.txt.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import Program

WORKLOADS: dict[str, Callable[[], Program]] = {}
F32 = np.float32


def reseed() -> None:
    """Every workload seeds itself."""


def app(name: str, *options: Any) -> Any:
    def register(make: Any) -> Any:
        WORKLOADS["app/" + name] = (lambda: make(*options)) if options else make
        return make

    return register


def _normal(seed: int, *shape: int, dtype: Any = np.float64, scale: float = 1.0) -> np.ndarray:
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def _flat(function: Any, *args: Any) -> Program:
    """Pass the array leaves of library objects as plain arguments, and close over the rest."""
    import jax

    leaves, tree = jax.tree.flatten(args)
    where = [i for i, x in enumerate(leaves) if isinstance(x, (jax.Array, np.ndarray))]

    def flat(*arrays: Any) -> Any:
        full = list(leaves)
        for i, x in zip(where, arrays, strict=True):
            full[i] = x
        return function(*jax.tree.unflatten(tree, full))

    return flat, tuple(leaves[i] for i in where)


def _vector(tree: Any) -> Any:
    """One vector, so that a leaf that is zero but for rounding is not judged on its own scale."""
    import jax
    import jax.numpy as jnp

    return jnp.concatenate([x.ravel() for x in jax.tree.leaves(tree)])


# Physics


@app("mjx-humanoid-64", 64, 1)
@app("mjx-humanoid-1", 0, 40)
def mjx_humanoid(envs: int, steps: int) -> Program:
    import jax
    import mujoco
    from mujoco import mjx

    path = os.path.join(os.path.dirname(mjx.__file__), "test_data/humanoid/humanoid.xml")
    m = mujoco.MjModel.from_xml_path(path)
    model, data = mjx.put_model(m), mjx.make_data(m)

    def run(qpos: Any, qvel: Any, ctrl: Any) -> Any:
        d = data.replace(qpos=qpos, qvel=qvel, ctrl=ctrl)
        d = mjx.step(model, d) if steps == 1 else jax.lax.fori_loop(0, steps, lambda _, d: mjx.step(model, d), d)
        return d.qpos, d.qvel

    batch = (envs,) if envs else ()
    qpos = m.qpos0 + _normal(0, *batch, m.nq, scale=0.01)
    args = qpos, _normal(1, *batch, m.nv, scale=0.1), _normal(2, *batch, m.nu, scale=0.1)
    return (jax.vmap(run) if envs else run), args


@app("jaxmd-lj-rebuild", True)
@app("jaxmd-lj-nve", False)
def jaxmd_lj(rebuild: bool) -> Program:
    import jax
    from jax_md import energy, simulate, space

    side, spacing = 11 if rebuild else 13, 1.1
    grid = np.stack(np.meshgrid(*[np.arange(side) + 0.5] * 3), -1).reshape(-1, 3) * spacing
    R = (grid + _normal(0, side**3, 3, scale=0.03)).astype(F32)
    box = F32(side * spacing)
    displacement, shift = space.periodic(box)
    neighbor_fn, energy_fn = energy.lennard_jones_neighbor_list(displacement, box)
    neighbors = neighbor_fn.allocate(R)
    init, step = simulate.nve(energy_fn, shift, 1e-3)

    def nve(R: Any, P: Any, neighbors: Any) -> Any:
        state = init(jax.random.key(0), R, kT=1.0, neighbor=neighbors).set(momentum=P)

        def body(_: Any, carry: Any) -> Any:
            state, neighbors = carry
            neighbors = neighbors.update(state.position)
            return step(state, neighbor=neighbors), neighbors

        state, _ = jax.lax.fori_loop(0, 10, body, (state, neighbors))
        return state.position, state.momentum

    def update(R: Any, neighbors: Any) -> Any:
        return energy_fn(R, neighbor=neighbors.update(R))

    if rebuild:
        return _flat(update, (R + F32(0.4)) % box, neighbors)
    return _flat(nve, R, _normal(1, side**3, 3, dtype=F32), neighbors)


@app("cfd-finite-volume")
def cfd_finite_volume() -> Program:
    import jax_cfd.base as cfd

    grid = cfd.grids.Grid((256, 256), domain=((0, 2 * np.pi), (0, 2 * np.pi)))
    dt = cfd.equations.stable_time_step(2.0, 0.5, 1e-3, grid)
    step = cfd.equations.semi_implicit_navier_stokes(density=1.0, viscosity=1e-3, dt=dt, grid=grid)
    bc = cfd.boundaries.periodic_boundary_conditions(2)

    def run(u: Any, v: Any) -> Any:
        velocity = cfd.initial_conditions.wrap_variables((u, v), grid, (bc, bc))
        return [x.data for x in cfd.funcutils.repeated(step, 10)(velocity)]

    x, y = np.meshgrid(*[np.arange(256) * 2 * np.pi / 256] * 2, indexing="ij")
    return run, (np.sin(x + 0.3) * np.cos(2 * y + 0.1), -0.5 * np.cos(x + 0.3) * np.sin(2 * y + 0.1))


@app("cfd-spectral")
def cfd_spectral() -> Program:
    import jax.numpy as jnp
    import jax_cfd.base as cfd
    import jax_cfd.spectral as spectral

    grid = cfd.grids.Grid((256, 256), domain=((0, 2 * np.pi), (0, 2 * np.pi)))
    equation = spectral.equations.NavierStokes2D(1e-3, grid, smooth=True)
    step = spectral.time_stepping.crank_nicolson_rk4(equation, 1e-3)

    def run(vorticity: Any) -> Any:
        return jnp.fft.irfftn(cfd.funcutils.repeated(step, 3)(jnp.fft.rfftn(vorticity)))

    return run, (_normal(0, 256, 256),)


@app("pennylane-grad")
def pennylane_grad() -> Program:
    import jax
    import pennylane as qml

    if not hasattr(jax.core, "is_concrete"):  # PennyLane 0.45 needs this name, which JAX has dropped.
        vars(jax.core)["is_concrete"] = jax._src.core.is_concrete
    wires = 12

    @qml.qnode(qml.device("default.qubit", wires=wires), interface="jax")
    def circuit(weights: Any, x: Any) -> Any:
        qml.AngleEmbedding(x, range(wires))
        qml.StronglyEntanglingLayers(weights, range(wires))
        return qml.expval(qml.Z(0) @ qml.Z(1))

    return jax.value_and_grad(circuit), (_normal(0, 2, wires, 3), _normal(1, wires))


# Statistics


def _hierarchical(groups: int = 50, rows: int = 2000, features: int = 8) -> Any:
    rng = np.random.default_rng(0)
    X, g = rng.standard_normal((rows, features)), rng.integers(0, groups, rows)
    logits = X @ rng.standard_normal(features) * 0.5 + rng.standard_normal(groups)[g]
    y = (rng.random(rows) < 1 / (1 + np.exp(-logits))).astype(np.int32)

    def model(X: Any, g: Any, y: Any) -> Any:
        import numpyro
        import numpyro.distributions as dist

        mu = numpyro.sample("mu", dist.Normal(0, 1))
        tau = numpyro.sample("tau", dist.HalfNormal(1))
        with numpyro.plate("groups", groups):
            z = numpyro.sample("z", dist.Normal(0, 1))
        beta = numpyro.sample("beta", dist.Normal(0, 1).expand([features]))
        numpyro.sample("y", dist.Bernoulli(logits=(mu + tau * z)[g] + X @ beta), obs=y)

    start = {"mu": 0.1, "tau": 0.0, "z": np.zeros(groups), "beta": np.zeros(features)}
    return model, (X, g, y), start


@app("blackjax-nuts-4")
def blackjax_nuts() -> Program:
    import blackjax
    import jax
    from numpyro.infer.util import potential_energy

    model, data, start = _hierarchical()

    def chain(seed: Any, position: Any, data: Any) -> Any:
        def density(p: Any) -> Any:
            return -potential_energy(model, data, {}, p)

        nuts = blackjax.nuts(density, 0.02, np.ones(60), max_num_doublings=5)

        def step(state: Any, key: Any) -> Any:
            return (nuts.step(key, state)[0], None)

        keys = jax.random.split(jax.random.key(seed), 5)
        return _vector(jax.lax.scan(step, nuts.init(position), keys)[0].position)

    start = {k: np.asarray(v) for k, v in start.items()}
    return jax.vmap(chain, (0, None, None)), (np.arange(4), start, data)


@app("numpyro-svi")
def numpyro_svi() -> Program:
    import jax
    import numpyro
    from numpyro.infer import SVI, Trace_ELBO, autoguide

    model, data, _ = _hierarchical()
    svi = SVI(model, autoguide.AutoNormal(model), numpyro.optim.Adam(0.01), Trace_ELBO())
    state = svi.init(jax.random.PRNGKey(0), *data)

    def run(state: Any, data: Any) -> Any:
        return jax.lax.scan(lambda s, _: svi.update(s, *data), state, length=100)[1]

    return _flat(run, state, data)


@app("ott-sinkhorn")
def ott_sinkhorn() -> Program:
    from ott.geometry import pointcloud
    from ott.solvers import linear

    def run(x: Any, y: Any) -> Any:
        geometry = pointcloud.PointCloud(x, y, epsilon=0.5)
        out = linear.solve(geometry, min_iterations=20, max_iterations=20)
        return out.reg_ot_cost, out.f

    return run, (_normal(0, 1000, 5, dtype=F32), _normal(1, 1000, 5, dtype=F32) + F32(1))


# Solvers


@app("diffrax-neural-ode")
def diffrax_neural_ode() -> Program:
    import diffrax
    import equinox as eqx
    import jax
    import jax.numpy as jnp

    mlp = eqx.nn.MLP(2, 2, 64, 2, activation=jax.nn.softplus, key=jax.random.key(0), dtype=F32)
    ts: Any = np.linspace(0, 10, 50, dtype=F32)

    def solve(mlp: Any, y0: Any) -> Any:
        term = diffrax.ODETerm(lambda t, y, _: mlp(y))
        controller = diffrax.PIDController(rtol=1e-3, atol=1e-6, dtmax=0.5)
        saveat = diffrax.SaveAt(ts=ts)
        return diffrax.diffeqsolve(
            term, diffrax.Tsit5(), ts[0], ts[-1], ts[1], y0, stepsize_controller=controller, saveat=saveat
        ).ys

    def run(mlp: Any, ys: Any) -> Any:
        def loss(m: Any) -> Any:
            return jnp.mean((jax.vmap(lambda y: solve(m, y))(ys[:, 0]) - ys) ** 2)

        value, gradient = eqx.filter_value_and_grad(loss)(mlp)
        return value, _vector(gradient)

    return _flat(run, mlp, _normal(0, 32, 50, 2, dtype=F32))


@app("diffrax-stiff")
def diffrax_stiff() -> Program:
    """A Brusselator on 32 points, with an implicit solver."""
    import diffrax
    import jax.numpy as jnp

    def field(t: Any, y: Any, _: Any) -> Any:
        u, v = y
        diffusion = 20 * (jnp.roll(y, 1, 1) - 2 * y + jnp.roll(y, -1, 1))
        return diffusion + jnp.stack([1 + u * u * v - 4 * u, 3 * u - u * u * v])

    def run(y0: Any) -> Any:
        controller = diffrax.PIDController(rtol=1e-7, atol=1e-7)
        term = diffrax.ODETerm(field)
        solution = diffrax.diffeqsolve(term, diffrax.Kvaerno5(), 0, 5, 1e-3, y0, stepsize_controller=controller)
        return solution.ys.astype(F32)  # The steps may differ, so it is good to the tolerance only.

    return run, (np.stack([1 + np.sin(np.arange(32) * np.pi / 16), np.full(32, 3.0)]),)


@app("sparse-cg")
def sparse_cg() -> Program:
    import jax
    import scipy.sparse as sp
    from jax.experimental import sparse

    line = sp.diags([-1.0, 2.1, -1.0], [-1, 0, 1], (200, 200))
    A = sparse.BCOO.from_scipy_sparse(sp.kronsum(line, line).tocoo())

    def run(A: Any, b: Any) -> Any:
        return jax.scipy.sparse.linalg.cg(lambda x: A @ x, b, tol=0, maxiter=30)[0]

    return _flat(run, A, _normal(0, 40000))


@app("sparse-bcsr-matmul", "BCSR")
@app("sparse-bcoo-matmul", "BCOO")
def sparse_matmul(kind: str) -> Program:
    import scipy.sparse as sp
    from jax.experimental import sparse

    rng, n = np.random.default_rng(0), 20000
    A = sp.csr_matrix((_normal(0, 10 * n, dtype=F32), rng.integers(0, n, (2, 10 * n))), (n, n))
    A = getattr(sparse, kind).from_scipy_sparse(A)
    return _flat(lambda A, x: A @ x, A, _normal(1, n, 64, dtype=F32))


# Neural networks


def _keras() -> Any:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    keras.utils.set_random_seed(0)
    return keras


def _resnet(keras: Any) -> Any:
    L = keras.layers
    x = inputs = keras.Input((32, 32, 3))
    x = L.ReLU()(L.BatchNormalization()(L.Conv2D(16, 3, padding="same", use_bias=False)(x)))
    for width, stride in (16, 1), (32, 2), (64, 2):
        y = L.ReLU()(L.BatchNormalization()(L.Conv2D(width, 3, stride, "same", use_bias=False)(x)))
        y = L.BatchNormalization()(L.Conv2D(width, 3, padding="same", use_bias=False)(y))
        x = L.ReLU()(y + (x if stride == 1 else L.Conv2D(width, 1, stride)(x)))
    return keras.Model(inputs, L.Dense(10)(L.GlobalAveragePooling2D()(x)))


def _keras_gradient(keras: Any, model: Any, x: Any) -> Any:
    import jax

    def loss(weights: Any, others: Any, x: Any, y: Any) -> Any:
        logits, others = model.stateless_call(weights, others, x, training=True)
        return keras.losses.sparse_categorical_crossentropy(y, logits, from_logits=True).mean()

    def run(*args: Any) -> Any:
        value, gradient = jax.value_and_grad(loss)(*args)
        return value, _vector(gradient)

    def values(variables: Any) -> Any:
        return [v.value for v in variables]

    y = np.arange(len(x), dtype=np.int32) % 10
    return run, (values(model.trainable_variables), values(model.non_trainable_variables), x, y)


@app("keras-resnet-train")
def keras_resnet() -> Program:
    keras = _keras()
    return _keras_gradient(keras, _resnet(keras), _normal(0, 32, 32, 32, 3, dtype=F32))


@app("keras-mobilenet")
def keras_mobilenet() -> Program:
    keras = _keras()
    model = keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    weights = [v.value for v in model.trainable_variables]
    # A small variance keeps the activations of the untrained network from vanishing.
    others = [v.value * F32(0.1) if "variance" in v.name else v.value for v in model.non_trainable_variables]

    def run(weights: Any, others: Any, x: Any) -> Any:
        return model.stateless_call(weights, others, x, training=False)[0]

    return run, (weights, others, _normal(0, 1, 224, 224, 3, dtype=F32))


def _llama(layers: int, vocabulary: int, dtype: Any, length: int) -> Any:
    """SmolLM2-135M's architecture in flax.nnx, with a KV cache."""
    import jax
    import jax.numpy as jnp
    from flax import nnx

    zeros = nnx.initializers.zeros
    kinds = dict(dtype=dtype, param_dtype=dtype, rngs=nnx.Rngs(0))

    def linear(i: Any, o: Any) -> Any:
        return nnx.Linear(i, o, use_bias=False, kernel_init=zeros, **kinds)

    def norm() -> Any:
        return nnx.RMSNorm(576, epsilon=1e-5, **kinds)

    def rope(x: Any, positions: Any) -> Any:
        angle = positions[:, None, None].astype(F32) * (1e5 ** (-np.arange(32) / 32)).astype(F32)
        a, b, cos, sin = x[..., :32], x[..., 32:], jnp.cos(angle), jnp.sin(angle)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)

    class Block(nnx.Module):
        def __init__(self) -> None:
            self.n1, self.n2 = norm(), norm()
            self.q, self.k, self.v, self.o = (linear(576, n) for n in (576, 192, 192, 576))
            self.gate, self.up, self.down = linear(576, 1536), linear(576, 1536), linear(1536, 576)

        def __call__(self, x: Any, cache: Any, start: Any) -> Any:
            h, positions = self.n1(x), start + jnp.arange(x.shape[1], dtype=jnp.int32)
            q, k, v = (f(h).reshape(*x.shape[:2], -1, 64) for f in (self.q, self.k, self.v))
            K = jax.lax.dynamic_update_slice_in_dim(cache[0], rope(k, positions), start, 1)
            V = jax.lax.dynamic_update_slice_in_dim(cache[1], v, start, 1)
            mask = (jnp.arange(length) <= positions[:, None])[None, None]
            x += self.o(jax.nn.dot_product_attention(rope(q, positions), K, V, mask=mask).reshape(x.shape))
            h = self.n2(x)
            return x + self.down(nnx.silu(self.gate(h)) * self.up(h)), (K, V)

    class Llama(nnx.Module):
        def __init__(self) -> None:
            self.embed = nnx.Embed(vocabulary, 576, embedding_init=zeros, **kinds)
            self.blocks, self.norm = nnx.List([Block() for _ in range(layers)]), norm()

        def __call__(self, tokens: Any, caches: Any, start: Any) -> Any:
            x, new = self.embed(tokens), []
            for block, cache in zip(self.blocks, caches, strict=True):
                x, cache = block(x, cache, start)
                new.append(cache)
            return self.embed.attend(self.norm(x[:, -1])), new

    return Llama()


@app("nnx-prefill-f32", "float32", 1, 128)
@app("nnx-decode-8-f32", "float32", 8, 1)
@app("nnx-decode-bf16", "bfloat16", 1, 1)
@app("nnx-decode-f32", "float32", 1, 1)
def nnx_llama(dtype: Any, batch: int, count: int) -> Program:
    import jax
    import jax.numpy as jnp
    from flax import nnx

    dtype, layers = jnp.dtype(dtype), 6
    graph, state = nnx.split(_llama(layers, 16384, dtype, 256))
    leaves, tree = jax.tree.flatten(state)
    leaves = [x if x.ndim == 1 else _normal(i, *x.shape, dtype=dtype, scale=0.02) for i, x in enumerate(leaves)]
    caches = [[_normal(2 * i + j, batch, 256, 3, 64, dtype=dtype) for j in (0, 1)] for i in range(layers)]

    def run(leaves: Any, *args: Any) -> Any:
        return nnx.merge(graph, jax.tree.unflatten(tree, leaves))(*args)[0]

    tokens = np.arange(batch * count, dtype=np.int32).reshape(batch, count)
    return run, (leaves, tokens, caches, np.int32(100))


# NetKet comes last, because importing it changes JAX's configuration.


@app("netket-sr", "sr")
@app("netket-energy", "energy")
@app("netket-sample", "sample")
def netket_vmc(part: str) -> Program:
    import jax
    import netket as nk

    graph = nk.graph.Hypercube(length=20, n_dim=1, pbc=True)
    hilbert = nk.hilbert.Spin(s=1 / 2, N=20)
    H = nk.operator.IsingJax(hilbert, graph, h=1.0)
    model = nk.models.RBM(alpha=2, param_dtype=complex)
    sampler = nk.sampler.MetropolisLocal(hilbert, n_chains=16)
    state = nk.vqs.MCState(sampler, model, n_samples=1024, seed=0, sampler_seed=1)
    spins = np.random.default_rng(0).choice(np.int8([-1, 1]), (1024, 20))

    def sample(variables: Any, sampler_state: Any) -> Any:
        return sampler.sample(model, variables, state=sampler_state, chain_length=64)[0]

    def local(variables: Any, spins: Any) -> Any:
        connected, elements = H.get_conn_padded(spins)
        ratio = jax.numpy.exp(model.apply(variables, connected) - model.apply(variables, spins)[:, None])
        return (elements * ratio).sum(-1)

    def energy(variables: Any, spins: Any) -> Any:
        E = local(variables, spins)
        _, pull = nk.jax.vjp(lambda v: model.apply(v, spins), variables, conjugate=True)
        gradient = _vector(pull((E - E.mean()).conj() / len(E)))
        return E.real, gradient.real, gradient.imag

    def sr(variables: Any, spins: Any) -> Any:
        jacobian = nk.jax.jacobian(
            model.apply, variables["params"], spins[:512], mode="holomorphic", dense=True, center=True
        )
        S = jacobian.conj().T @ jacobian / len(jacobian) + 0.01 * jax.numpy.eye(jacobian.shape[1])
        step = nk.optimizer.solver.cholesky(S, _vector(variables))[0]
        return step.real, step.imag

    if part == "sample":
        return _flat(sample, state.variables, state.sampler_state)
    return _flat({"energy": energy, "sr": sr}[part], state.variables, spins)
