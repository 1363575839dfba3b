"""An interpreter of JAX programs over NumPy arrays of expressions."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal

from stlguide.expr.operators import ONE, ZERO, plus, times
from stlguide.expr.tree import Expr, number, signal
from stlguide.models.tracing import primitives
from stlguide.models.tracing.logic import minus, op, select
from stlguide.models.tracing.primitives import ELEMENTWISE, along, elementwise
from stlguide.runtime.errors import InputError

MOST_OPERATIONS = 300_000
# What has no expression becomes a signal with this prefix, an error only if the result needs it.
UNSUPPORTED = "unsupported "

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")
_COMBINE: dict[str, Callable[[Expr, Expr], Expr]] = {"sum": plus, "prod": times, **ELEMENTWISE}
_SCATTERS = {"scatter": lambda _, new: new, "scatter-add": plus, "scatter-sub": minus}
_SCATTERS |= {f"scatter-{name}": ELEMENTWISE[name] for name in ("mul", "min", "max")}
_OVERFLOWING = {"add", "sub", "mul", "neg", "abs", "square", "pow", "integer_pow", "dot_general"}
_OVERFLOWING |= {"reduce_sum", "reduce_prod", "cumsum", "cumprod", *_SCATTERS}
# Primitives that only move elements, and which of their operands hold those; the rest are indices.
_MOVES = dict.fromkeys(["gather", "dynamic_slice"], 1) | {"dynamic_update_slice": 2}
_MOVES |= dict.fromkeys(["pad", "split", "tile", "stack", "unstack", "rev", "reshape"], 10**6)
_SAME_ROUNDING = {"add", "sub", "mul", "div", "neg", "select_n", "convert_element_type", *_MOVES}
_SAME_ROUNDING |= {"broadcast_in_dim", "concatenate", "iota", "slice", "squeeze", "transpose"}


def constants(values: Any) -> np.ndarray:
    if _kind(dtype := getattr(values, "dtype", None) or np.asarray(values).dtype) not in "fiub":
        return np.full(np.shape(values), signal(f"{UNSUPPORTED}{dtype}"))
    return elementwise(number, np.asarray(values, float))


def _kind(dtype: Any) -> str:
    """NumPy's letter for a type, or "V" for a random key or a float of under 32 bits."""
    return dtype.kind if isinstance(dtype, np.dtype) and dtype != np.float16 else "V"


def _is_constant(array: np.ndarray) -> bool:
    return all(element.op == "number" for element in array.flat)


def _numbers(array: np.ndarray, dtype: Any) -> np.ndarray:
    return np.array([element.value for element in array.flat]).astype(dtype).reshape(array.shape)


class Interpreter:
    def __init__(self) -> None:
        self._operations = 0
        self.precision: np.finfo = np.finfo(np.float64)  # the coarsest that signals pass through
        self.condition = 1.0  # the worst of the constant matrices that are solved with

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
                odd = [v.aval.dtype for v in equation.outvars if _kind(v.aval.dtype) not in "fiub"]
                stand_in = signal(f"{UNSUPPORTED}{odd[0] if odd else equation.primitive.name}")
                results = [np.full(variable.aval.shape, stand_in) for variable in equation.outvars]
            results = results if isinstance(results, list) else [results]
            for variable, result in zip(equation.outvars, results, strict=True):
                known[variable] = np.asarray(result, object).reshape(variable.aval.shape)
        return list(map(read, jaxpr.outvars))

    def _count(self, operations: int) -> None:
        self._operations += operations
        if self._operations > MOST_OPERATIONS:
            raise InputError(f"it takes over {MOST_OPERATIONS:,} operations when written out")

    def _note_precision(self, variables: Sequence[Any]) -> None:
        if any(variable.aval.dtype == np.float32 for variable in variables):
            self.precision = np.finfo(np.float32)

    def _apply(self, equation: Any, arrays: list[np.ndarray]) -> Any:
        """The results of one equation, as the type of number that it gives would hold them."""
        name = equation.primitive.name
        if name in _CALLS:
            return self._call(equation, arrays)
        if name == "call_hi_primitive":  # as searchsorted is in newer JAX; it expands to plain ones
            expand = partial(equation.primitive.to_lojax, **equation.params)
            return self.run(jax.make_jaxpr(expand)(*_operands(equation)), arrays)
        dtype: Any = equation.outvars[0].aval.dtype if equation.outvars else np.dtype(float)
        kind = _kind(dtype)
        if kind not in "fiub" or (name in ("and", "or", "xor", "not") and kind != "b"):
            return _evaluate(equation, arrays) if kind in "iu" else None
        # JAX rounds its own way, so it computes the constants, unless that can make no difference.
        inexact = dtype == np.float32 or (kind == "f" and name not in _SAME_ROUNDING)
        if inexact and (computed := _evaluate(equation, arrays)) is not None:
            return computed
        self._note_precision(equation.outvars)
        result = self._translate(equation, arrays, kind)
        if result is not None and name in _OVERFLOWING and kind in "iu" and dtype != np.int64:
            wrap = partial(primitives.wrapped, limits=np.iinfo(dtype))
            return elementwise(wrap, np.asarray(result, object))
        return result

    def _translate(self, equation: Any, arrays: list[np.ndarray], kind: str) -> Any:
        name, given = equation.primitive.name, equation.params
        if name in ELEMENTWISE:
            result = elementwise(ELEMENTWISE[name], *arrays)
            whole = name == "div" and kind != "f"
            return elementwise(primitives.truncate, result) if whole else result
        if name in _MOVES:
            return self._gather(equation, *arrays) if name == "gather" else _move(equation, arrays)
        if name in _SCATTERS:
            return _scatter(equation, self._update(equation), *arrays)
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
                return _convert(arrays[0], equation.invars[0].aval.dtype, given["new_dtype"])
        shape = equation.outvars[0].aval.shape if equation.outvars else ()
        result = _structural(name, given, shape, arrays)
        return _evaluate(equation, arrays) if result is None else result

    def _call(self, equation: Any, arrays: list[np.ndarray]) -> Any:
        given = equation.params
        # These two have far simpler expressions than their programs, which guard against overflow.
        if given.get("name") == "hypot" and _is_call_of(jnp.hypot, equation):
            return elementwise(partial(op, "norm"), *arrays)
        if (
            given.get("name") == "_interp"
            and len(arrays) == 3
            and _is_call_of(jnp.interp, equation)
        ):
            x, knots, values = arrays
            if _is_constant(knots) and (np.diff(_numbers(knots, float)) > 0).all():
                self._note_precision(equation.invars)
                return elementwise(lambda at: primitives.interpolate(at, knots, values), x)
        return self.run(given.get("jaxpr") or given["call_jaxpr"], arrays)

    def _update(self, equation: Any) -> Callable[[Expr, Expr], Expr]:
        """How a scatter makes an element of the old one and the new."""
        name, program = equation.primitive.name, equation.params["update_jaxpr"]
        if name != "scatter" or program is None:
            return _SCATTERS[name]
        applied = ClosedJaxpr(program, equation.params["update_consts"])  # from `.at[].apply`
        return lambda *pair: self.run(applied, [np.array(one, object) for one in pair])[0].item()

    def _gather(self, equation: Any, array: np.ndarray, indices: np.ndarray) -> Any:
        """At indices that depend on the signals: every entry, and a selection among them."""
        if _is_constant(indices):
            return _move(equation, [array, indices])
        layout = equation.params["dimension_numbers"]
        if len(layout.start_index_map) != 1:
            return None
        tries = range(-1, array.shape[layout.start_index_map[0]] + 1)  # and beyond each end
        self._count(len(tries) * equation.outvars[0].aval.size)
        cases = [_move(equation, [array, constants(np.full(indices.shape, i))]) for i in tries]
        index = np.expand_dims(indices[..., 0], layout.offset_dims)
        cases = [case[0].reshape(equation.outvars[0].aval.shape) for case in cases]
        return elementwise(lambda i, *entries: select(plus(i, ONE), *entries), index, *cases)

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
        matrix = np.column_stack(columns)
        if _is_constant(matrix) and np.isfinite(entries := _numbers(matrix, float)).all():
            self.condition = max(self.condition, float(np.linalg.cond(entries)))
        return primitives.solve(matrix, right.reshape(-1, 1))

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


def _operands(equation: Any) -> list[jax.ShapeDtypeStruct]:
    types = (atom.aval for atom in equation.invars)
    return [jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in types]


def _is_call_of(function: Callable[..., Any], equation: Any) -> bool:
    """Whether the program is that of `function` with its default options. A name proves nothing."""
    try:
        call = jax.make_jaxpr(function)(*_operands(equation)).eqns[-1]
    except (TypeError, ValueError):
        return False
    return str(call.params.get("jaxpr")) == str(equation.params["jaxpr"])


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


def _convert(array: np.ndarray, old: np.dtype, new: np.dtype) -> np.ndarray:
    if new.kind == "b" and old.kind != "b":
        return elementwise(ELEMENTWISE["ne"], array, constants(0))
    if new.kind == "f" or np.can_cast(old, new):
        return array
    rule = primitives.saturated if old.kind == "f" else primitives.wrapped
    return elementwise(partial(rule, limits=np.iinfo(new)), array)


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


def _scatter(
    equation: Any,
    update: Callable[[Expr, Expr], Expr],
    array: np.ndarray,
    indices: np.ndarray,
    new: np.ndarray,
) -> Any:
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
            result[place - 1] = update(result[place - 1], value)
    return result
