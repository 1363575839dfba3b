"""An interpreter of JAX programs over NumPy arrays of expressions."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from stlguide.expr.operators import ONE, ZERO, plus, times
from stlguide.expr.tree import Expr, number, signal
from stlguide.models.tracing import primitives
from stlguide.models.tracing.primitives import ELEMENTWISE, along, elementwise, op, select
from stlguide.runtime.errors import InputError

MOST_OPERATIONS = 300_000
# What has no expression becomes a signal with this prefix, an error only if the result needs it.
UNSUPPORTED = "unsupported "

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")
_COMBINE: dict[str, Callable[[Expr, Expr], Expr]] = {"sum": plus, "prod": times, **ELEMENTWISE}
_SCATTERS = {"scatter": lambda _, new: new, "scatter-add": plus, "scatter-sub": primitives.minus}
_SCATTERS |= {f"scatter-{name}": ELEMENTWISE[name] for name in ("mul", "min", "max")}
# Primitives that only move elements, and which of their operands hold those; the rest are indices.
_MOVES = dict.fromkeys(["gather", "dynamic_slice"], 1) | {"dynamic_update_slice": 2}
_MOVES |= dict.fromkeys(["pad", "split", "tile", "stack", "unstack", "rev", "reshape"], 10**6)


def constants(values: Any) -> np.ndarray:
    return elementwise(number, np.asarray(values, float))


def _is_constant(array: np.ndarray) -> bool:
    return all(element.op == "number" for element in array.flat)


def _numbers(array: np.ndarray, dtype: Any) -> np.ndarray:
    return np.array([element.value for element in array.flat]).astype(dtype).reshape(array.shape)


class Interpreter:
    def __init__(self) -> None:
        self._operations = 0

    def run(self, program: Any, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        jaxpr = getattr(program, "jaxpr", program)
        known = dict(zip(jaxpr.invars, arguments, strict=True))
        known |= zip(jaxpr.constvars, map(constants, getattr(program, "consts", ())), strict=True)

        def read(atom: Any) -> np.ndarray:
            return constants(atom.val) if isinstance(atom, Literal) else known[atom]

        for equation in jaxpr.eqns:
            self._count(sum(variable.aval.size for variable in equation.outvars))
            results = self._apply(equation, list(map(read, equation.invars)))
            if results is None:
                stand_in = signal(UNSUPPORTED + equation.primitive.name)
                results = [np.full(variable.aval.shape, stand_in) for variable in equation.outvars]
            results = results if isinstance(results, list) else [results]
            for variable, result in zip(equation.outvars, results, strict=True):
                known[variable] = np.asarray(result, object).reshape(variable.aval.shape)
        return list(map(read, jaxpr.outvars))

    def _count(self, operations: int) -> None:
        self._operations += operations
        if self._operations > MOST_OPERATIONS:
            raise InputError(f"it takes over {MOST_OPERATIONS:,} operations when written out")

    def _apply(self, equation: Any, arrays: list[np.ndarray]) -> Any:
        name, given = equation.primitive.name, equation.params
        kind = equation.outvars[0].aval.dtype.kind if equation.outvars else "f"
        if kind not in "fiub" or (name in ("and", "or", "xor", "not") and kind != "b"):
            return _evaluate(equation, arrays) if kind in "iu" else None
        if name in ELEMENTWISE:
            result = elementwise(ELEMENTWISE[name], *arrays)
            whole = name == "div" and kind != "f"
            return elementwise(primitives.truncate, result) if whole else result
        if name in _CALLS:
            return self._call(given, arrays)
        if name in _MOVES:
            return _move(equation, arrays)
        if name in _SCATTERS:
            return _scatter(equation, *arrays)
        match name:
            case "cond":
                cases = [self.run(branch, arrays[1:]) for branch in given["branches"]]
                return [elementwise(select, arrays[0], *case) for case in zip(*cases, strict=True)]
            case "scan":
                return self._scan(equation, arrays)
            case "while":
                return self._while(given, arrays)
            case "custom_linear_solve":
                return self._linear_solve(given, arrays)
            case "dot_general":
                return self._dot(*arrays, *given["dimension_numbers"])
            case "convert_element_type":
                return _convert(arrays[0], equation.invars[0].aval.dtype.kind, kind)
        shape = equation.outvars[0].aval.shape if equation.outvars else ()
        result = _structural(name, given, shape, arrays)
        return _evaluate(equation, arrays) if result is None else result

    def _call(self, given: dict[str, Any], arrays: list[np.ndarray]) -> Any:
        # These two have far simpler expressions than their programs, which guard against overflow.
        if given.get("name") == "hypot" and len(arrays) == 2:
            return elementwise(partial(op, "norm"), *arrays)
        if given.get("name") == "_interp" and len(arrays) == 3:
            return elementwise(lambda x: primitives.interpolate(x, *arrays[1:]), arrays[0])
        return self.run(given.get("jaxpr") or given["call_jaxpr"], arrays)

    def _scan(self, equation: Any, arrays: list[np.ndarray]) -> list[np.ndarray]:
        def unsliced(outside: Any, inside: Any) -> int:
            return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outside, inside, strict=True))

        # JAX's releases record these counts in different ways; the shapes tell in all of them.
        given = equation.params
        body = getattr(given["jaxpr"], "jaxpr", given["jaxpr"])
        carried = unsliced(equation.outvars, body.outvars)
        fixed = unsliced(equation.invars, body.invars) - carried
        carry, order = arrays[fixed : fixed + carried], -1 if given["reverse"] else 1
        rows = []
        for k in range(given["length"])[::order]:
            self._count(1)
            slices = [array[k, ...] for array in arrays[fixed + carried :]]
            results = self.run(given["jaxpr"], [*arrays[:fixed], *carry, *slices])
            carry = results[:carried]
            rows.append(results[carried:])
        return [*carry, *map(np.stack, zip(*rows[::order], strict=True))]

    def _while(self, given: dict[str, Any], arrays: list[np.ndarray]) -> list[np.ndarray] | None:
        first, second = given["cond_nconsts"], given["cond_nconsts"] + given["body_nconsts"]
        carry = arrays[second:]
        while (test := self.run(given["cond_jaxpr"], arrays[:first] + carry)[0].item()) is ONE:
            self._count(1)
            carry = self.run(given["body_jaxpr"], arrays[first:second] + carry)
        return carry if test is ZERO else None

    def _linear_solve(self, given: dict[str, Any], arrays: list[np.ndarray]) -> np.ndarray | None:
        """Reads the matrix off its products with unit vectors; the factorisation goes unused."""
        lengths = given["const_lengths"]
        if len(arrays) != sum(lengths) + 1:
            return None
        right, multiply = arrays[-1], partial(self.run, given["jaxprs"].matvec)
        units = constants(np.eye(right.size)).reshape(-1, *right.shape)
        columns = [multiply([*arrays[: lengths.matvec], unit])[0].ravel() for unit in units]
        return primitives.solve(np.column_stack(columns), right.reshape(-1, 1))

    def _dot(self, a: np.ndarray, b: np.ndarray, summed: Any, batched: Any) -> np.ndarray:
        def arranged(array: np.ndarray, side: int) -> np.ndarray:
            leading = (*summed[side], *batched[side])
            moved = np.moveaxis(array, leading, range(len(leading)))
            counts = [
                np.prod([array.shape[i] for i in axes[side]], dtype=int)
                for axes in (summed, batched)
            ]
            return moved.reshape(*counts, -1)

        left, right = arranged(a, 0)[..., None], arranged(b, 1)[..., None, :]
        self._count(left.size * right.shape[-1])
        return along(primitives.total, elementwise(times, left, right), [0])


def _structural(name: str, given: Any, shape: tuple[int, ...], arrays: list[np.ndarray]) -> Any:
    """Shapes, reductions and triangular algebra. None for any other primitive."""
    if name == "iota":
        return constants(np.indices(shape)[given["dimension"]])
    array, family = (
        next(iter(arrays), np.empty(0)),
        name.removeprefix("reduce_").removeprefix("cum"),
    )
    if family != name and family in _COMBINE:
        if name.startswith("reduce_"):
            return along(lambda *parts: reduce(_COMBINE[family], parts), array, given["axes"])
        lines = np.moveaxis(array, given["axis"], 0)[:: -1 if given["reverse"] else 1, None]
        running = np.concatenate(list(accumulate(lines, partial(elementwise, _COMBINE[family]))))
        return np.moveaxis(running[:: -1 if given["reverse"] else 1], 0, given["axis"])
    match name:
        case "squeeze" | "copy" | "copy_p" | "stop_gradient" | "real":
            return array
        case "broadcast_in_dim":
            added = set(range(len(shape))) - set(given["broadcast_dimensions"])
            return np.broadcast_to(np.expand_dims(array, tuple(added)), shape)
        case "slice":
            strides = given["strides"] or [1] * array.ndim
            return array[tuple(map(slice, given["start_indices"], given["limit_indices"], strides))]
        case "transpose":
            return array.transpose(given["permutation"])
        case "concatenate":
            return np.concatenate(arrays, given["dimension"])
        case "integer_pow":
            return elementwise(partial(primitives.integer_power, exponent=given["y"]), array)
        case "round":
            rounded = partial(
                primitives.nearest_integer, ties_to_even=given["rounding_method"] == 1
            )
            return elementwise(rounded, array)
        case "argmax" | "argmin":
            signed = array if name == "argmax" else elementwise(ELEMENTWISE["neg"], array)
            return along(primitives.position_of_largest, signed, given["axes"])
        case "cholesky" if array.ndim == 2:
            return primitives.cholesky(array)
        case "triangular_solve" if array.ndim == 2:
            kept = np.tri(len(array), dtype=bool)
            matrix = np.where(kept if given["lower"] else kept.T, array, constants(0))
            if given["unit_diagonal"]:
                np.fill_diagonal(matrix, ONE)
            matrix = matrix.T if given["transpose_a"] else matrix
            if given["left_side"]:
                return primitives.solve(matrix, arrays[1])
            return primitives.solve(matrix.T, arrays[1].T).T
    return None


def _convert(array: np.ndarray, old: str, new: str) -> np.ndarray:
    if new == "b" and old != "b":
        return elementwise(ELEMENTWISE["ne"], array, constants(0))
    return elementwise(primitives.truncate, array) if old == "f" and new != "f" else array


def _bind(equation: Any, operands: Sequence[np.ndarray], **changes: Any) -> list[np.ndarray]:
    results = equation.primitive.bind(*operands, **equation.params | changes)
    return list(map(np.asarray, results if equation.primitive.multiple_results else [results]))


def _evaluate(equation: Any, arrays: list[np.ndarray]) -> list[np.ndarray] | None:
    """Any primitive at all has a value if its operands are constant."""
    if not all(map(_is_constant, arrays)):
        return None
    operands = [
        _numbers(a, atom.aval.dtype) for a, atom in zip(arrays, equation.invars, strict=True)
    ]
    return list(map(constants, _bind(equation, operands)))


def _move(equation: Any, arrays: list[np.ndarray]) -> Any:
    """Have JAX move the elements' serial numbers, and see where each one lands."""
    count = _MOVES[equation.primitive.name]
    data, indices = arrays[:count], arrays[count:]
    for place, index in enumerate(indices):
        if not _is_constant(index):
            if equation.primitive.name == "gather":
                return None
            # An index that depends on the signals: every choice, and a selection among them.
            others = (indices[:place], indices[place + 1 :])
            tries = range(data[0].shape[place])
            cases = [_move(equation, [*data, *others[0], constants(i), *others[1]]) for i in tries]
            return [elementwise(select, index, *(case[0] for case in cases))]
    pool = np.concatenate(
        [*(array.ravel() for array in data), constants([equation.params.get("fill_value") or 0])]
    )
    starts = accumulate((array.size for array in data), initial=0)
    serials = [
        start + np.arange(a.size).reshape(a.shape) for a, start in zip(data, starts, strict=False)
    ]
    filled = {"fill_value": -1} if "fill_value" in equation.params else {}
    landed = _bind(equation, [*serials, *(_numbers(index, int) for index in indices)], **filled)
    return [pool[serial.ravel()] for serial in landed]


def _scatter(equation: Any, array: np.ndarray, indices: np.ndarray, new: np.ndarray) -> Any:
    """`array.at[indices]`, by the gather that reads the places which the scatter writes."""
    if not _is_constant(indices):
        return None
    given = equation.params

    def add(updates: Any) -> Any:
        target, places = np.zeros(array.shape), _numbers(indices, int)
        return jax.lax.scatter_add(
            target, places, updates, given["dimension_numbers"], mode=given["mode"]
        )

    serials = np.arange(1.0, array.size + 1).reshape(array.shape)
    (places,) = jax.linear_transpose(add, np.zeros(new.shape))(serials)
    result = array.flatten()
    for place, value in zip(np.asarray(places, int).flat, new.flat, strict=True):
        if place:  # zero for an index out of bounds, which JAX drops
            result[place - 1] = _SCATTERS[equation.primitive.name](result[place - 1], value)
    return result
