"""Running kernels as Python, for debugging, with the arithmetic that they have when compiled.

NumPy's numbers keep their width, so two uint8 add up modulo 256, and uint64 with int64 gives a
float. Numba widens every integer to 64 bits, and lets a store into an array wrap around. So a
kernel's operators and stores are rewritten to do the same. Its line numbers stay as they are.
"""

import ast
import inspect
import operator
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

import numpy as np

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_NUMBERS = (int, float, np.number, np.bool_)
_inside_kernel = ContextVar("inside_kernel", default=False)


def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    rewritten = _rewrite(function)

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        if _inside_kernel.get():
            return rewritten(*arguments, **named)
        token = _inside_kernel.set(True)
        try:
            with np.errstate(all="ignore"):
                return _to_python(rewritten(*arguments, **named))
        finally:
            _inside_kernel.reset(token)

    return call


def _to_python(result: Any) -> Any:
    """A compiled kernel returns Python's numbers, not NumPy's."""
    if isinstance(result, tuple):
        return getattr(result, "_make", tuple)(map(_to_python, result))
    return result.item() if isinstance(result, np.generic) else result


def _rewrite(function: Callable[..., Any]) -> Any:
    """Defines the function again, inside another that supplies our helpers and its closure."""
    closure = inspect.getclosurevars(function).nonlocals
    names = {"_operate_": _operate, "_Store_": _Store, **closure}
    lines, first_line = inspect.getsourcelines(function)
    source = "".join(lines)
    definition: Any
    if source[0].isspace():  # Under an `if`, the source parses however far it is indented.
        condition: Any = ast.parse("if True:\n" + source).body[0]
        definition = ast.increment_lineno(condition.body[0], first_line - 2)
    else:
        definition = ast.increment_lineno(ast.parse(source).body[0], first_line - 1)
    definition.decorator_list = []
    module: Any = ast.parse(f"def define({', '.join(names)}): return {function.__name__}")
    module.body[0].body.insert(0, _Rewriter().visit(definition))
    code = compile(ast.fix_missing_locations(module), inspect.getfile(function), "exec")
    defined: dict[str, Any] = {}
    exec(code, function.__globals__, defined)
    return defined["define"](**names)


class _Rewriter(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        call = _call("_operate_", ast.Constant(_OPERATORS[type(node.op)]), node.left, node.right)
        return ast.copy_location(call, node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        before = ast.parse(ast.unparse(node.target), mode="eval").body
        for part in ast.walk(before):
            ast.copy_location(part, node)
        name = ast.Constant("i" + _OPERATORS[type(node.op)])
        assignment = ast.Assign([node.target], _call("_operate_", name, before, node.value))
        return self.generic_visit(ast.copy_location(assignment, node))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = _call("_Store_", node.value)
        return node


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _operate(name: str, left: Any, right: Any) -> Any:
    """The operator of this name in the `operator` module, with Numba's types for two numbers."""
    if isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS):
        name, left, right = name.removeprefix("i"), np.asarray(left), np.asarray(right)
        kinds = left.dtype.kind + right.dtype.kind  # Two of b(ool), i(nt), u(nsigned), f(loat).
        dtype: Any
        if "f" in kinds or (kinds == "bb" and name in ("and", "or", "xor")):
            dtype = np.result_type(left, right)
        elif name in ("lshift", "rshift"):
            dtype = np.uint64 if kinds[0] == "u" else np.int64
        else:
            dtype = np.int64 if "i" in kinds or kinds == "bb" else np.uint64
        left, right = left.astype(dtype)[()], right.astype(dtype)[()]
    return getattr(operator, f"__{name}__")(left, right)


class _Store:
    """An array on the left of an assignment. A number that does not fit in it wraps around."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(self._array, np.ndarray):
            value = np.asarray(value).astype(self._array.dtype)
        self._array[index] = value
