"""A JAX function as expressions: traced, interpreted, and compared with the function itself."""

import gc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from stlguide.expr.tree import names, signal
from stlguide.models.tracing.agreement import Rounding, disagreement
from stlguide.models.tracing.jaxprs import UNSUPPORTED, Interpreter
from stlguide.models.tracing.primitives import elementwise
from stlguide.runtime.errors import InputError

_OTHERWISE = "write it with simpler jax.numpy, or pass it to solve() as plant= with a rough model"


def translate(
    function: Callable[..., Any], arguments: Sequence[str | Sequence[str]]
) -> tuple[np.ndarray, bool]:
    """Every result in one flat array of expressions, and whether they are truth values."""
    _forget_constants()
    try:
        with jax.enable_x64(True):
            return _translate(function, [np.array(argument, object) for argument in arguments])
    except InputError as error:
        refusal = f"{error}; {_OTHERWISE}"  # not the error, whose traceback holds the program
    finally:
        _forget_constants()
    raise InputError(refusal)


def _forget_constants() -> None:
    """JAX reuses its copy of a NumPy array while any program holds it, whatever the precision.

    So a float64 copy left by tracing would break the user's float32 calls, and the other way round.
    """
    jax.clear_caches()
    gc.collect()


def _translate(function: Callable[..., Any], arguments: list[np.ndarray]) -> tuple[Any, bool]:
    try:
        traced = jax.jit(lambda *values: function(*values)).trace(
            *(np.zeros(argument.shape) for argument in arguments)
        )
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            "JAX cannot trace it, as it uses NumPy, math or a Python `if` on a signal "
            f"({str(error).splitlines()[0]})"
        ) from None
    interpreter = Interpreter()
    results = interpreter.run(traced.jaxpr, [elementwise(signal, array) for array in arguments])
    values = np.concatenate([np.empty(0, object), *(result.ravel() for result in results)])
    for name in names(*values):
        if name.startswith(UNSUPPORTED):
            raise InputError(f"JAX's {name.removeprefix(UNSUPPORTED)!r} is not supported here")

    signals = list(dict.fromkeys(name for argument in arguments for name in argument.flat))
    places = [np.vectorize(signals.index, otypes=[int])(argument) for argument in arguments]

    def value_at(version: Callable[..., Any], point: np.ndarray) -> np.ndarray:
        leaves = jax.tree.leaves(version(*(point[place] for place in places)))
        return np.concatenate([np.empty(0), *(np.asarray(leaf, float).ravel() for leaf in leaves)])

    def uncompiled(*values: np.ndarray) -> Any:
        """A second opinion, since the compiler rewrites such things as log(exp(x))."""
        with jax.disable_jit():
            return function(*map(jax.numpy.asarray, values))

    versions = [partial(value_at, version) for version in (traced.lower().compile(), uncompiled)]
    rounding = Rounding(interpreter.precision, interpreter.condition)
    if words := disagreement(signals, list(values), versions, rounding):
        raise InputError(f"it cannot be translated faithfully: {words}")
    return values, all(result.dtype == bool for result in traced.jaxpr.out_avals)
