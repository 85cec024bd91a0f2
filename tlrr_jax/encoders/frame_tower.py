"""Frames to unit vectors with SigLIP's or CLIP's vision tower."""

import collections
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

from tlrr_jax import devices
from tlrr_jax.encoders import transformer
from tlrr_jax.encoders.catalog import EncoderVersion
from tlrr_jax.encoders.checkpoint import Checkpoint
from tlrr_jax.encoders.transformer import Architecture, LayerNorm, Linear, Tensors, apply, frozen
from tlrr_jax.encoders.vectors import unit_length

Pixels = UInt8[np.ndarray, "side side 3"]

# The most frames per device in a batch. On a CPU, more fall out of the cache and only add padding.
_INT8_BATCH, _CPU_BATCH, _ACCELERATOR_BATCH = 2, 4, 64
# Batches under way at once. XLA runs a thread's calls in turn, and some steps leave cores idle.
_STREAMS = 2
_MID_GREY = 128
_BLOCKS = "vision_model.encoder.layers."


class FrameTower:
    """Encodes frames in batches of a few fixed sizes, split over this host's devices."""

    def __init__(self, version: EncoderVersion, dtype: DTypeLike = jnp.bfloat16) -> None:
        checkpoint = Checkpoint(version)
        tensors, architecture = checkpoint.tensor, checkpoint.architecture("vision")
        is_clip = version.encoder.family == "clip"
        float_type = transformer.float_beside(dtype)
        stem = _Stem(checkpoint, architecture, float_type)
        blocks = transformer.read_blocks(tensors, _BLOCKS, architecture, dtype)
        head = (_ClassHead if is_clip else _ProbeHead)(tensors, architecture, float_type)
        version.check_width(head.width)
        # CLIP reads its first token alone, so its last block computes no other.
        self._keep = 1 if is_clip else None
        mesh = devices.make_mesh(devices=jax.local_devices())
        self._stem, self._blocks, self._head = jax.device_put(
            (stem, list(blocks), head), devices.replicated(mesh)
        )
        self._sharding, self._device_count = devices.by_example(mesh), mesh.size
        on_cpu = _INT8_BATCH if dtype == jnp.int8 else _CPU_BATCH
        is_cpu = jax.default_backend() == "cpu"
        self.batch_size = mesh.size * (on_cpu if is_cpu else _ACCELERATOR_BATCH)

    def __call__(self, frames: Iterable[Pixels]) -> Iterator[Float[np.ndarray, "batch width"]]:
        """Batches are encoded in the background while the next is drawn from `frames`."""
        frames = iter(frames)
        pending: collections.deque[Future[np.ndarray]] = collections.deque()
        with ThreadPoolExecutor(_STREAMS) as pool:
            while (batch := list(itertools.islice(frames, self.batch_size))) or pending:
                if batch:
                    pending.append(pool.submit(self._encode, batch))
                if len(pending) > _STREAMS or not batch:
                    yield pending.popleft().result()

    def _encode(self, batch: list[Pixels]) -> Float[np.ndarray, "batch width"]:
        padding = batch[-1:] * (self._padded_size(len(batch)) - len(batch))
        return unit_length(np.asarray(self._dispatch(np.stack(batch + padding)))[: len(batch)])

    def _padded_size(self, frames: int) -> int:
        """The batch, halved while the frames still fit, so that a short video costs less."""
        size = self.batch_size
        while size // 2 >= max(frames, _CPU_BATCH * self._device_count):
            size //= 2
        return size

    def _dispatch(self, pixels: UInt8[np.ndarray, "batch side side 3"]) -> Array:
        x = apply(self._stem, jax.device_put(pixels, self._sharding))
        for block in self._blocks[:-1]:
            x = apply(block, x, keep=None)
        return apply(self._head, apply(self._blocks[-1], x, keep=self._keep))


class _Stem(nnx.Module):
    """Turns patches into tokens.

    Normalisation is folded into the weights, so pixels stay whole numbers, exact in bfloat16.
    """

    def __init__(self, checkpoint: Checkpoint, architecture: Architecture, dtype: DTypeLike):
        def tensor(name: str) -> np.ndarray:
            return checkpoint.tensor(f"vision_model.embeddings.{name}").astype(np.float32)

        config = checkpoint.version.json("preprocessor_config.json")
        mean, deviation = (255 * np.array(config[key]) for key in ("image_mean", "image_std"))
        kernel = tensor("patch_embedding.weight").transpose(0, 2, 3, 1) / deviation
        bias = (kernel * (_MID_GREY - mean)).sum(axis=(1, 2, 3))
        positions = tensor("position_embedding.weight")
        self.first: nnx.Variable[Array] | None = nnx.data(None)
        self.norm: LayerNorm | None = nnx.data(None)
        if checkpoint.version.encoder.family == "clip":
            self.first, positions = frozen(tensor("class_embedding") + positions[0]), positions[1:]
            name = "vision_model.pre_layrnorm"  # The checkpoint spells it so.
            self.norm = LayerNorm(checkpoint.tensor, name, architecture.epsilon)
        else:
            bias += tensor("patch_embedding.bias")
        self.project = Linear(kernel.reshape(len(kernel), -1), bias + positions, dtype)
        self.grid = math.isqrt(len(positions))

    def __call__(self, pixels: UInt8[Array, "batch side side 3"]) -> Array:
        batch, grid, patch = len(pixels), self.grid, pixels.shape[1] // self.grid
        patches = pixels.reshape(batch, grid, patch, grid, patch * 3).swapaxes(2, 3)
        x = self.project(patches.reshape(batch, grid * grid, -1).astype(jnp.float32) - _MID_GREY)
        if self.first is None or self.norm is None:
            return x
        first = jnp.broadcast_to(self.first[...], (batch, 1, x.shape[-1]))
        return self.norm(jnp.concatenate([first, x], axis=1))


class _ClassHead(nnx.Module):
    """CLIP's pooling: a projection of the first token."""

    def __init__(self, tensors: Tensors, architecture: Architecture, dtype: DTypeLike) -> None:
        self.norm = LayerNorm(tensors, "vision_model.post_layernorm", architecture.epsilon)
        self.project = Linear(tensors("visual_projection.weight"), None, dtype)
        self.width = len(self.project.bias)

    def __call__(self, x: Float[Array, "batch 1 hidden"]) -> Float[Array, "batch width"]:
        return self.project(self.norm(x[:, 0]))


class _ProbeHead(nnx.Module):
    """SigLIP's pooling: a fixed probe attends to the tokens.

    The probe is folded into the key weights, and tokens are mixed before the value weights, so
    neither projection runs per token. The key bias shifts all logits alike and drops out.
    """

    def __init__(self, tensors: Tensors, architecture: Architecture, dtype: DTypeLike) -> None:
        prefix, heads = "vision_model.head.", architecture.heads
        probe = tensors(f"{prefix}probe")[0, 0].astype(np.float32)
        self.width = len(probe)
        weights = tensors(f"{prefix}attention.in_proj_weight").reshape(3, heads, -1, self.width)
        biases = tensors(f"{prefix}attention.in_proj_bias").reshape(3, heads, -1)
        query = (weights[0] @ probe + biases[0]) / math.sqrt(self.width // heads)
        self.probe = frozen(np.einsum("hd,hdw->hw", query, weights[1]))
        self.value, self.value_bias = frozen(weights[2]), frozen(biases[2])
        self.norm = LayerNorm(tensors, "vision_model.post_layernorm", architecture.epsilon)
        self.merge = transformer.read_linear(tensors, f"{prefix}attention.out_proj", dtype)
        self.mlp_norm = LayerNorm(tensors, f"{prefix}layernorm", architecture.epsilon)
        self.mlp = transformer.Mlp(tensors, prefix, architecture, dtype)

    def __call__(self, x: Float[Array, "batch tokens width"]) -> Float[Array, "batch width"]:
        x = self.norm(x)
        product = functools.partial(transformer.product, dtype=jnp.float32)
        weights = jax.nn.softmax(product("btw,hw->bht", x, self.probe[...]))
        values = product("bhw,hdw->bhd", product("bht,btw->bhw", weights, x), self.value[...])
        pooled = self.merge((values + self.value_bias[...]).reshape(len(x), -1))
        return pooled + self.mlp(self.mlp_norm(pooled))
