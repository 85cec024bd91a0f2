import functools

import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from tlrr_jax.models.tan2d import map_conv, map_plan, tiled_conv
from tlrr_jax.models.tan2d.map_conv import MapConv
from tlrr_jax.models.tan2d.map_plan import Costs, Geometry, plan_layers
from tlrr_jax.models.tan2d.tile_transforms import product_count, tile_transforms
from tlrr_jax.models.weights import with_weights
from tlrr_jax.spans import valid_cells

WIDTH = 3
TACOS = Geometry(clips=128, dense_lengths=16, kernel=5, depth=8)
# Prices under which the planner picks each kind of transform.
REAL, UNITY, SEPARABLE = Costs(1e3, 1e7, True), Costs(1e4, 1e6, False), Costs(0, 0, False)

geometries = st.builds(
    Geometry,
    clips=st.integers(1, 40),
    dense_lengths=st.sampled_from([2, 4, 16]),
    kernel=st.sampled_from([1, 3, 5, 7, 9]),
    depth=st.integers(1, 5),
)


def random_problem(geometry, batch):
    """Weights scaled so that the output depends on the input, not only on the biases."""
    normal = functools.partial(np.random.default_rng(0).standard_normal, dtype="f4")
    kernel, weights = geometry.kernel, {}
    for layer in range(geometry.depth):
        weights[f"kernels/{layer}"] = (normal((kernel, kernel, WIDTH, WIDTH)) + 0.2) * kernel / 2
        weights[f"biases/{layer}"] = normal(WIDTH) * 0.1 + 0.3
    shape = (len(valid_cells(*geometry[:2]).first), batch, WIDTH)
    return weights, normal(shape), normal(shape)


def stack(geometry, weights, form, dtype="float32"):
    build = functools.partial(MapConv, geometry, WIDTH, form=form, dtype=dtype)
    return with_weights(nnx.eval_shape(lambda: build(rngs=nnx.Rngs(0))), weights)


def outputs_and_gradients(geometry, form, problem, dtype="float32"):
    @jax.jit
    def run(weights, cells, direction):
        outputs, pull_back = jax.vjp(
            lambda w, x: stack(geometry, w, form, dtype)(x), weights, cells
        )
        model = stack(geometry, weights, form, dtype)
        return model(cells, model.precompute(cells.shape[1])), outputs, pull_back(direction)

    with jax.default_matmul_precision("highest"):
        return jax.tree.leaves(run(*problem))


def assert_close(ours, theirs, tolerance=1e-4):
    for one, other in zip(ours, theirs, strict=True):
        assert np.abs(one - other).max() <= tolerance * np.abs(other).max()


def as_matrix(transform):
    if transform.first is None:
        return transform.second[0]
    groups, side = len(transform.second), transform.first.shape[1]
    first = np.kron(transform.first, np.eye(side)).reshape(groups, 2 * side, -1)
    return np.concatenate(transform.second @ first)


def follow_plans(plans, weights, cells):
    """What a plan means, in NumPy: quick to try on many sizes, as nothing is compiled."""

    def linked(table, rows):
        return (rows[table] * (table >= 0)[..., None, None]).sum(axis=1)

    for layer, plan in enumerate(plans):
        read, mix, write = map(as_matrix, (plan.input, plan.kernel, plan.output))
        tiles = linked(plan.gather.forward, cells).reshape(read.shape[1], -1, WIDTH)
        kernel = weights[f"kernels/{layer}"].reshape(-1, WIDTH, WIDTH)
        tiles = np.tensordot(
            write.T, np.tensordot(read, tiles, 1) @ np.tensordot(mix, kernel, 1), 1
        )
        cells = linked(plan.scatter.forward, tiles.reshape(-1, *cells.shape[1:]))
        cells = np.maximum(cells + weights[f"biases/{layer}"], 0) * plan.factors[:, None, None]
    return cells


def by_definition(geometry, weights, cells):
    """The official procedure, mask and all."""

    def windows(image):
        return np.lib.stride_tricks.sliding_window_view(image, (geometry.kernel,) * 2, axis=(0, 1))

    valid = valid_cells(*geometry[:2])
    mask = np.pad(valid.mask, geometry.padding)
    image = np.zeros((*mask.shape, *cells.shape[1:]))
    image[valid.first + geometry.padding, valid.last + geometry.padding] = cells
    for layer in range(geometry.depth):
        counts = windows(mask).sum(axis=(2, 3))
        mask = counts > 0
        image = np.einsum("yxbihw,hwio->yxbo", windows(image), weights[f"kernels/{layer}"])
        image = np.maximum(image + weights[f"biases/{layer}"], 0)
        image *= (mask / np.maximum(counts, 1))[..., None, None]
    return image[valid.first, valid.last]


@given(geometries, st.sampled_from([REAL, UNITY, SEPARABLE]))
@example(TACOS, SEPARABLE)
def test_any_plan_gives_the_official_procedures_numbers(geometry, costs):
    weights, cells, _ = random_problem(geometry, batch=1)
    found = follow_plans(plan_layers(geometry, 32, 512, costs), weights, cells)
    assert_close([found], [by_definition(geometry, weights, cells)], 1e-6)


@settings(max_examples=2)
@given(geometries.filter(lambda geometry: geometry.depth < 4), st.integers(1, 3))
def test_the_fast_form_and_its_gradients_match_the_dense_form(geometry, batch):
    problem = random_problem(geometry, batch)
    assert_close(*(outputs_and_gradients(geometry, f, problem) for f in ("spectral", "dense")))


def test_tacos_matches_the_dense_form():
    problem = random_problem(TACOS, batch=1)
    assert_close(*(outputs_and_gradients(TACOS, f, problem) for f in ("spectral", "dense")))


SMALL = Geometry(clips=12, dense_lengths=4, kernel=5, depth=2)


@pytest.fixture(scope="module")
def small():
    problem = random_problem(SMALL, batch=2)
    return problem, outputs_and_gradients(SMALL, "dense", problem)


@pytest.mark.parametrize(
    ("points", "machine", "dtype"),
    [
        ("real", "cpu", "float32"),
        ("separable", "cpu", "float32"),
        ("separable", "cpu", "bfloat16"),
        ("unity", "accelerator", "float32"),
        ("separable", "accelerator", "bfloat16"),
    ],
)
def test_every_way_of_running_a_plan_matches(monkeypatch, small, points, machine, dtype):
    costs = {"real": REAL, "unity": UNITY, "separable": SEPARABLE}[points]
    options = [option for option in map_plan._options(SMALL.kernel, costs) if option[1] == points]
    monkeypatch.setattr(map_plan, "_options", lambda *_: options)
    plans = plan_layers.__wrapped__(SMALL, 32, 512, costs)  # Past the cache, which others share.
    monkeypatch.setattr(map_conv, "plan_layers", lambda *_: plans)
    monkeypatch.setattr(tiled_conv, "_LOOP_ROWS", 0)
    monkeypatch.setattr(tiled_conv, "_TRAINING_CHUNK_BYTES", 5000)
    monkeypatch.setattr(tiled_conv, "_INFERENCE_CHUNK_BYTES", 0)
    monkeypatch.setattr(tiled_conv, "on_cpu", lambda: machine == "cpu")
    problem, expected = small
    found = outputs_and_gradients(SMALL, "spectral", problem, dtype)
    assert_close(found, expected, 1e-4 if dtype == "float32" else 0.1)


@pytest.mark.parametrize("points", ["real", "unity", "separable"])
def test_the_planner_knows_how_many_products_a_tile_takes(points):
    assert len(as_matrix(tile_transforms(4, 5, points).wide)) == product_count(8, points)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_a_sharded_gradient_lowers_without_a_scatter(monkeypatch, platform):
    monkeypatch.setattr(tiled_conv, "on_cpu", lambda: False)
    weights, cells, _ = random_problem(SMALL, batch=8)
    mesh = AbstractMesh((4,), ("data",), (jax.sharding.AxisType.Auto,))
    sharding = NamedSharding(mesh, PartitionSpec(None, "data"))
    gradient = jax.grad(lambda w, x: stack(SMALL, w, "spectral")(x).sum(), argnums=(0, 1))
    exported = jax.export.export(jax.jit(gradient), platforms=[platform])(
        weights, jax.ShapeDtypeStruct(cells.shape, cells.dtype, sharding=sharding)
    )
    assert exported.nr_devices == 4
    assert "stablehlo.scatter" not in exported.mlir_module()
