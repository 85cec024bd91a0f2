"""A pytest plugin: each call in the packages below checks the shapes that its annotations state.

An axis name must have one size throughout a call, also inside records such as `Batch`. Only shapes
are checked. A general type checker would refuse NumPy arrays where JAX itself takes them.
"""

import functools
import inspect
import typing

import jaxtyping

PACKAGES = ["tlrr_jax.models", "tlrr_jax.encoders", "tlrr_jax.spans"]


def check_shapes(function):
    """The `typechecker` of `jaxtyping.jaxtyped`, which keeps the axes' sizes during a call."""
    hints, signature = function.__annotations__, inspect.signature(function)

    @functools.wraps(function)
    def checked(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            _check(name, value, hints.get(name))
        result = function(*args, **kwargs)
        _check("the result", result, hints.get("return"))
        return result

    return checked


def _check(name, value, hint):
    members = typing.get_args(hint)
    if hasattr(hint, "dim_str"):
        shaped = jaxtyping.Shaped[typing.Any, hint.dim_str]
        if hasattr(value, "shape") and not isinstance(value, shaped):
            raise TypeError(f"{name} has shape {value.shape}, not {hint.dim_str!r}.")
    elif hasattr(hint, "_fields") and isinstance(value, hint):
        for field, field_hint in hint.__annotations__.items():
            _check(f"{name}.{field}", getattr(value, field), field_hint)
    elif typing.get_origin(hint) is tuple and isinstance(value, tuple):
        for item, item_hint in zip(value, members, strict=False):
            _check(name, item, item_hint)
    elif len(members) == 2 and members[1] is type(None):
        _check(name, value, members[0])


jaxtyping.install_import_hook(PACKAGES, f"{__name__}.check_shapes")
