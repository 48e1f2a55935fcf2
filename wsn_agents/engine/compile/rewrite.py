"""Rewrites one of the user's functions, before Numba types it, so that it means what it does in Python.

Arithmetic and assignments go to `operations`, NumPy's sums and solves to `algebra`, and calls to the
user's other functions and methods to their compiled copies.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import analysis, ir, ir_utils

from wsn_agents.engine import algebra
from wsn_agents.engine.compile import overloads
from wsn_agents.engine.compile.operations import detached, number, operation, product, scratch
from wsn_agents.gossip.hooks import is_helper
from wsn_agents.gossip.protocol import Array, norm
from wsn_agents.jit import inlined

_UNKNOWN = object()
_UNTOUCHED = (operator.is_, operator.is_not, operator.contains)
# Functions that work value by value, with their number of arguments.
_ELEMENTWISE: dict[Any, tuple[Any, Any]] = {
    abs: (abs, 1), np.round: (np.rint, 1), np.around: (np.rint, 1), pow: (operator.pow, 2),
    min: (min, 2), max: (max, 2), np.where: (overloads.pick, 3), np.clip: (overloads.clipped, 3),
}  # fmt: skip
_library: dict[Any, Any] = {}


@dataclass(frozen=True)
class Surroundings:
    protocol: type
    arrays: frozenset[str]  # the names of the fields that are arrays
    shadowed: bool
    compiled: Callable[[Any], Any]  # the compiled copy of one of the user's functions


class Rewriter:
    def __init__(self, function_ir: Any, around: Surroundings, is_hook: bool) -> None:
        self.ir, self.around, self.is_hook = function_ir, around, is_hook
        self.body: list[Any] = []

    def run(self) -> None:
        blocks = self.ir.blocks
        self.ir._definitions = ir_utils.build_definitions(blocks)
        graph = analysis.compute_cfg_from_blocks(blocks)
        looping = {label for loop in graph.loops().values() for label in loop.body}
        uses = analysis.compute_use_defs(blocks)
        live = analysis.compute_live_map(graph, blocks, uses.usemap, uses.defmap)
        self.used_at_once = self._used_at_once()
        for label, block in blocks.items():
            self.scope, self.body = block.scope, []
            # A result may stay on the stack only if its place there is not used again while it lives.
            self.runs_once = self.is_hook and label not in looping
            live_out = set().union(*(live[successor] for successor, _ in graph.successors(label)))
            for at, statement in enumerate(block.body):
                self.loc = statement.loc
                self._rewrite(statement, _live_before(block.body[at + 1 :], live_out))
            block.body = self.body
        self._drop_unused_names()
        self.ir._definitions = ir_utils.build_definitions(blocks)

    def _rewrite(self, statement: Any, live: Callable[[], set[str]]) -> None:
        if isinstance(statement, ir.SetAttr):
            self._set_field(statement, live)
        elif isinstance(statement, ir.SetItem):
            index = self._definition(statement.index)
            whole = _is(index, "call") and self._value(index.func) is slice
            if whole and all(self._value(bound) is None for bound in index.args):
                self._emit(self._call(overloads.set_all, statement.target, statement.value))
            else:
                self._emit(self._call(overloads.set_item, statement.target, statement.index, statement.value))
        else:
            if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr):
                on_stack = self.runs_once or statement.target.name in self.used_at_once
                rewritten = self._expression(statement.value, on_stack)
                statement = ir.Assign(rewritten or statement.value, statement.target, statement.loc)
            self.body.append(statement)

    def _expression(self, expression: Any, on_stack: bool) -> Any:
        if expression.op == "call":
            return None if expression.vararg else self._function_call(expression, on_stack)
        if expression.op in ("binop", "inplace_binop") and expression.fn not in _UNTOUCHED:
            operands = [expression.lhs, expression.rhs]
            function = expression.immutable_fn if expression.op == "inplace_binop" else expression.fn
            if function is operator.matmul:
                return self._algebra(algebra.matmul, operands, (), on_stack)
            in_place = expression.fn if expression.op == "inplace_binop" else None
            return self._operation(operation(function, on_stack, in_place), operands)
        if expression.op == "unary":
            return self._operation(operation(expression.fn, on_stack), [expression.value])
        if expression.op == "build_list" and self.around.shadowed:
            return ir.Expr.build_list([self._number(item) for item in expression.items], self.loc)
        return None

    def _function_call(self, call: Any, on_stack: bool) -> Any:
        callee, args, keywords = self._value(call.func), list(call.args), tuple(call.kws)
        lookup: Any = self._definition(call.func)
        if callee is _UNKNOWN and _is(lookup, "getattr"):
            if found := self._method(lookup):
                callee, args = found[0], [*found[1], *args]
            elif lookup.attr in algebra.METHODS:
                return self._algebra(algebra.METHODS[lookup.attr], [lookup.value, *args], keywords, on_stack)
        if is_helper(callee):
            return self._call(self.around.compiled(callee), *args, keywords=keywords)
        if isinstance(callee, Array):
            return self._call(np.zeros, self._emit(ir.Const(callee.shape, self.loc)))
        if callable(callee) and callee in algebra.FUNCTIONS:
            return self._algebra(algebra.FUNCTIONS[callee], args, keywords, on_stack)
        while callee in (min, max) and len(args) > 2 and not keywords:
            args[:2] = [self._emit(self._operation(operation(callee, False), args[:2]))]
        function, count = (callee, callee.nin) if isinstance(callee, np.ufunc) else (None, None)
        function, count = _ELEMENTWISE.get(callee if callable(callee) else None, (function, count))
        if len(args) == count and not keywords:
            return self._operation(operation(function, on_stack), args)
        if self.around.shadowed and callee is not norm:
            keywords = tuple((name, self._number(value)) for name, value in keywords)
            return ir.Expr.call(call.func, [self._number(value) for value in args], keywords, self.loc)
        return None

    def _method(self, lookup: Any) -> tuple[Any, list[Any]] | None:
        """The function behind `self.name` or `super().name`, and the arguments that it is bound to."""
        owner, classes = self._definition(lookup.value), self.around.protocol.__mro__
        if _is(owner, "call") and self._value(owner.func) is super:
            function = self.ir.func_id.func
            cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
            classes = classes[classes.index(cells["__class__"].cell_contents) + 1 :]
        elif not (isinstance(owner, ir.Arg) and owner.name == "self"):
            return None
        found = next((vars(base)[lookup.attr] for base in classes if lookup.attr in vars(base)), None)
        if isinstance(found, staticmethod):
            return found.__func__, []
        return (found, [self.scope.get(self.ir.arg_names[0])]) if is_helper(found) else None

    def _set_field(self, statement: Any, live: Callable[[], set[str]]) -> None:
        name, value = statement.attr, self._definition(statement.value)
        if name in self.around.arrays:
            changed: Any = self._definition(value.lhs) if _is(value, "inplace_binop") else None
            same = _is(changed, "getattr") and (changed.attr, changed.value.name) == (
                name,
                statement.target.name,
            )
            if same and value.immutable_fn is not operator.matmul:
                return  # `sensor.x += ...` has changed the field already
            # In Python, `old = sensor.x` keeps its values through `sensor.x = new`.
            for alias in sorted(self._views_of(name) & live()):
                variable, field = ir.Var(self.scope, alias, self.loc), self._field(statement)
                copy = self._emit(self._operation(operation(operator.pos, self.runs_once), [variable]))
                kept = self._call(detached, variable, field, copy)
                self.body.append(ir.Assign(kept, variable, self.loc))
        self._emit(self._call(overloads.set_field(name), statement.target, statement.value))

    def _field(self, statement: Any) -> Any:
        return self._emit(ir.Expr.getattr(statement.target, statement.attr, self.loc))

    def _views_of(self, field: str) -> set[str]:
        """The variables that may look at a field's memory."""
        views: set[str] = set()
        while True:
            found = {
                name
                for name, definitions in self.ir._definitions.items()
                for value in list[Any](definitions)
                if (_is(value, "getattr") and value.attr == field)
                or (isinstance(value, ir.Var) and value.name in views)
                or (_is(value, "inplace_binop") and value.lhs.name in views)
                or (
                    (_is(value, "getitem") or (_is(value, "getattr") and value.attr == "T"))
                    and value.value.name in views
                )
            }
            if found == views:
                return views
            views = found

    def _used_at_once(self) -> set[str]:
        """The temporaries that only arithmetic and assignments read."""
        kept: set[str] = set()
        for statement in self._statements():
            value: Any = getattr(statement, "value", None)
            if isinstance(statement, ir.SetAttr | ir.SetItem):
                kept.add(statement.target.name)
            elif _is(value, "inplace_binop"):
                kept.add(value.lhs.name)
            elif not (_is(value, "binop") or _is(value, "unary")):
                kept |= _read_by(statement)
        return {name for name in self.ir._definitions if name.startswith("$") and name not in kept}

    def _drop_unused_names(self) -> None:
        """Numba cannot type a plain function, a class or `super()`, even if nothing uses it any more."""
        while True:
            read = set().union(*map(_read_by, self._statements()))
            self.ir._definitions = ir_utils.build_definitions(self.ir.blocks)

            def is_dead(statement: Any, read: set[str] = read) -> bool:
                if not isinstance(statement, ir.Assign) or statement.target.name in read:
                    return False
                value = statement.value
                named = self._value(statement.target) is not _UNKNOWN or _is(value, "getattr")
                return named or (_is(value, "call") and self._value(value.func) is super)

            if not any(map(is_dead, self._statements())):
                return
            bodies = [[s for s in block.body if not is_dead(s)] for block in self.ir.blocks.values()]
            for block, body in zip(self.ir.blocks.values(), bodies, strict=True):
                block.body = body

    def _statements(self) -> Iterator[Any]:
        return (statement for block in self.ir.blocks.values() for statement in block.body)

    def _definition(self, variable: Any) -> Any:
        return ir_utils.guard(ir_utils.get_definition, self.ir, variable)

    def _value(self, variable: Any) -> Any:
        """The Python object that a variable always stands for, if there is one."""
        found = self._definition(variable)
        if isinstance(found, ir.Global | ir.FreeVar | ir.Const):
            return found.value
        if _is(found, "getattr") and isinstance(owner := self._value(found.value), ModuleType | type):
            return getattr(owner, found.attr, _UNKNOWN)
        if _is(found, "getitem") and self._value(found.value) is Array:
            sizes = self._definition(found.index)
            sizes = (
                tuple(map(self._value, sizes.items))
                if _is(sizes, "build_tuple")
                else self._value(found.index)
            )
            return Array.__class_getitem__(sizes)
        return _UNKNOWN

    def _emit(self, value: Any) -> Any:
        variable = self.scope.redefine("$made", self.loc)
        self.body.append(ir.Assign(value, variable, self.loc))
        return variable

    def _call(self, function: Any, *args: Any, keywords: Any = ()) -> Any:
        callee = self._emit(ir.Global(getattr(function, "__name__", "function"), function, self.loc))
        return ir.Expr.call(callee, list(args), keywords, self.loc)

    def _operation(self, function: Any, operands: list[Any]) -> Any:
        return self._call(function, self._emit(ir.Expr.build_tuple(operands, self.loc)))

    def _algebra(self, function: Any, args: list[Any], keywords: Any, on_stack: bool) -> Any:
        room = self._emit(self._call(scratch(on_stack)))
        arrays = 2 if function in (algebra.matmul, algebra.solve) else 1
        args[:arrays] = [self._emit(self._call(overloads.as_array, a)) for a in args[:arrays]]
        compiled = inlined(function, {}, _library, _nrt=True)
        return self._call(
            product(on_stack, compiled) if function is algebra.matmul else compiled,
            room,
            *args,
            keywords=keywords,
        )

    def _number(self, variable: Any) -> Any:
        return variable if self._value(variable) is not _UNKNOWN else self._emit(self._call(number, variable))


def _is(value: Any, kind: str) -> bool:
    return isinstance(value, ir.Expr) and value.op == kind


def _read_by(statement: Any) -> set[str]:
    value = statement.value if isinstance(statement, ir.Assign) else statement
    if isinstance(value, ir.Var):
        return {value.name}
    return {variable.name for variable in value.list_vars()} if isinstance(value, ir.Inst) else set()


def _live_before(rest: list[Any], live_out: set[str]) -> Callable[[], set[str]]:
    def live() -> set[str]:
        names = set(live_out)
        for statement in reversed(rest):
            names -= {statement.target.name} if isinstance(statement, ir.Assign) else set()
            names |= _read_by(statement)
        return names

    return live
