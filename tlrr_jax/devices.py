"""The device mesh and its shardings, and joining several hosts."""

import math
from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding
from jaxtyping import Bool, PyTree

from tlrr_jax.errors import InputError

_AXES = _DATA, _PARAMETERS = "data", "parameters"
# An array with fewer elements is replicated: gathering its shards would cost more than it saves.
_SMALLEST_SHARDED = 1024


def join_hosts(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Connects this process to the others. With no address, JAX detects Slurm or a TPU pod."""
    # JAX's preemption service catches SIGTERM, which could then not end a process outside training.
    jax.config.update("jax_enable_preemption_service", False)
    # Only process 0 writes compiled programs, so it could load one that the others compile. Then
    # GPUs wait for it in XLA's sharded autotuner, and CPUs on JAX 0.12 in their first all-reduce.
    jax.config.update("jax_enable_compilation_cache", False)
    if coordinator is None:
        jax.distributed.initialize()
        return
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
    )


def is_writer() -> bool:
    """Whether this is the one host that writes results and shows progress."""
    return jax.process_index() == 0


def make_mesh(parameter_shards: int = 1, devices: Sequence[jax.Device] | None = None) -> Mesh:
    """A mesh of (data, parameters) axes, over all hosts' devices unless some are given."""
    devices = devices or jax.devices()
    if len(devices) % parameter_shards:
        raise InputError(
            f"train.parameter_shards={parameter_shards} does not divide {len(devices)} device(s)."
        )
    return Mesh(np.array(devices).reshape(-1, parameter_shards), _AXES)


def describe(mesh: Mesh) -> str:
    """Such as "8 x NVIDIA H100, on 2 hosts"."""
    hosts = len({device.process_index for device in mesh.devices.flat})
    return f"{mesh.size} x {mesh.devices.flat[0].device_kind}" + f", on {hosts} hosts" * (hosts > 1)


def is_local(mesh: Mesh) -> Bool[np.ndarray, " devices"]:
    """Which devices are this host's, in the order in which `by_example` gives them rows."""
    return np.array([device.process_index == jax.process_index() for device in mesh.devices.flat])


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_example(mesh: Mesh) -> NamedSharding:
    """Splits the first axis over all devices."""
    return NamedSharding(mesh, PartitionSpec(_AXES))


def by_parameter(mesh: Mesh, shape: tuple[int, ...]) -> NamedSharding:
    """Splits a large array's longest divisible axis over the mesh's parameter axis."""
    shards = mesh.shape[_PARAMETERS]
    divisible = [axis for axis, size in enumerate(shape) if size % shards == 0]
    if shards == 1 or math.prod(shape) < _SMALLEST_SHARDED or not divisible:
        return replicated(mesh)
    longest = max(divisible, key=shape.__getitem__)
    return NamedSharding(mesh, PartitionSpec(*[None] * longest, _PARAMETERS))


def round_up(rows: int, mesh: Mesh) -> int:
    """Rounds `rows` up to a multiple of the device count."""
    return math.ceil(rows / mesh.size) * mesh.size


def put(arrays: PyTree, sharding: Sharding) -> PyTree:
    """Places arrays that every host holds in full, without talking to the other hosts."""
    if sharding.is_fully_addressable:
        return jax.device_put(arrays, sharding)

    def place(array: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(array.shape, sharding, np.asarray(array).__getitem__)

    return jax.tree.map(place, arrays)


def is_cpu_with_avx512() -> bool:
    """Whether JAX runs on a processor that has instructions for narrow numbers."""
    extensions = np.show_config("dicts")["SIMD Extensions"].get("found", ())
    return "AVX512_ICL" in extensions and jax.default_backend() == "cpu"


def fastest_float() -> str:
    """For products. Without those instructions, a CPU takes twice as long over bfloat16."""
    return "bfloat16" if jax.default_backend() != "cpu" or is_cpu_with_avx512() else "float32"
