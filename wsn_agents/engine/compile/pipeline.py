"""Numba's pipeline for the user's functions: rewritten first, and with every failure tied to its line."""

from types import FunctionType
from typing import Any

import numba
from llvmlite import ir as llvm
from numba import types
from numba.core import compiler, compiler_machinery, ir, lowering, typed_passes, untyped_passes

from wsn_agents.engine.compile import overloads, sorting  # noqa: F401  (it registers itself)
from wsn_agents.engine.compile.rewrite import Rewriter, Surroundings
from wsn_agents.errors import InputError
from wsn_agents.gossip.fields import Layout
from wsn_agents.gossip.hooks import mistake
from wsn_agents.gossip.protocol import Protocol
from wsn_agents.linking import Part

_OPTIONS: Any = overloads.OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": True}
_REMEDY = "With gossip.compile = false the same run gives a full traceback."


class Methods:
    """The compiled copies of one protocol's functions."""

    def __init__(self, protocol: Protocol, records: dict[str, Layout]) -> None:
        fields = [item for layout in records.values() for item in (layout.kept | layout.given).items()]
        arrays = frozenset(name for name, field in fields if field.shape and field.kind != "lanes")
        self.around = Surroundings(type(protocol), arrays, records["sensor"].form.name == "shadowed", self.of)
        self._done: dict[tuple[Any, bool], Any] = {}

    def of(self, function: Any, is_hook: bool = False) -> Any:
        if (function, is_hook) not in self._done:
            # Numba imports a function's module when it loads cached code, and a user's may be out of reach.
            scope = function.__globals__ | {"__name__": __name__}
            copy = FunctionType(
                function.__code__, scope, function.__name__, function.__defaults__, function.__closure__
            )
            vars(copy)["rewriting"] = self.around, is_hook
            self._done[function, is_hook] = numba.njit(**_OPTIONS | {"pipeline_class": _Pipeline})(copy)
        return self._done[function, is_hook]


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(compiler_machinery.FunctionPass):
    _name = "wsn_rewrite"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        Rewriter(state.func_ir, *state.func_id.func.rewriting).run()
        state.typingctx.refresh()  # to know the functions that were just made
        state.targetctx.refresh()
        return True


class _Blaming(lowering.Lower):
    """Machine code has no traceback, so each way out of a statement is given that statement's line."""

    def lower_inst(self, statement: Any) -> None:
        blocks = self.builder.function.blocks
        first, before = self.builder.block, len(blocks)
        super().lower_inst(statement)
        if isinstance(statement, ir.Return) or (problem := self._problem(statement)) is None:
            return
        for block in (first, *blocks[before:]):
            if isinstance(block.terminator, llvm.Ret):
                error = mistake(
                    self.func_ir.func_id.code, statement.loc.line, f"{problem}. {_REMEDY}", quote=True
                )
                builder = llvm.IRBuilder(block)
                builder.position_before(block.terminator)
                self.call_conv.set_static_user_exc(builder, InputError, error.args)

    def _problem(self, statement: Any) -> str | None:
        if isinstance(statement, ir.StaticRaise | ir.DynamicRaise):
            said = [str(part) for part in statement.exc_args or () if not isinstance(part, ir.Var)]
            return ": ".join([f"it raised {getattr(statement.exc_class, '__name__', 'an error')}", *said])
        value = getattr(statement, "value", None)
        if isinstance(value, ir.Expr) and value.op == "call":
            callee = self.typeof(value.func.name)
            if isinstance(callee, types.Dispatcher) and hasattr(callee.dispatcher.py_func, "rewriting"):
                return None  # it names its own line
            if getattr(callee, "typing_key", None) is not overloads.set_item:
                return "the arrays' shapes do not fit, or one is empty or a singular matrix"
            return "an index is out of bounds, or the value's shape does not fit"
        if isinstance(value, ir.Expr) and value.op.endswith("getitem"):
            return "an index is out of bounds"
        return "this failed"


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(typed_passes.NativeLowering):
    _name = "wsn_lower"
    lowering_class = _Blaming


class _Pipeline(Part):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Rewrite, untyped_passes.InlineClosureLikes)
        passes.passes = [
            (_Lower if kind is typed_passes.NativeLowering else kind, name) for kind, name in passes.passes
        ]
        passes.finalize()
        return [passes]
