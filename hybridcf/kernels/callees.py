"""Compiles a kernel that another one calls no further than its caller needs.

numba gives every function an entry from Python and machine code of its own. A caller uses neither: it takes in the
callee's optimised LLVM code, and makes machine code of the whole.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from llvmlite.binding import parse_assembly  # type: ignore[import-untyped]
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_ENVIRONMENT = "_ZN08NumbaEnv"  # how the name begins of the variable in which numba keeps a function's Python objects


class ForLinking(JITCodeLibrary):
    """Its machine code holds only the variables that numba sets when it loads a function."""

    _final_module: Any

    def _finalize_final_module(self) -> None:
        self._finalized = True
        whole = self._get_module_for_linking()  # type: ignore[no-untyped-call]
        variables = [str(variable) for variable in whole.global_variables if variable.name.startswith(_ENVIRONMENT)]
        self._final_module = parse_assembly("\n".join([str(self._codegen._create_empty_module(self.name)), *variables]))
        super()._finalize_final_module()  # type: ignore[no-untyped-call]


class _CalleeCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library: Any = ForLinking(self.state.targetctx.codegen(), function.__qualname__)  # type: ignore[no-untyped-call]
        library.enable_object_caching()
        self.state.library = library
        return super().compile_extra(function)  # type: ignore[no-untyped-call]


def with_callee(dispatcher: Any, compile_with: Callable[..., Any]) -> None:
    """Send other kernels' calls of `dispatcher` to a second one, which `compile_with(function, **options)` makes."""

    @functools.cache
    def callee() -> Any:
        function = dispatcher.py_func
        copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
        copy.__qualname__ = f"{function.__name__}_callee"  # The name keeps their files in the cache apart.
        return compile_with(copy, no_cpython_wrapper=True, pipeline_class=_CalleeCompiler)

    def call_template(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """numba would compile the kernel again for each constant that it is passed."""
        return callee().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    dispatcher.get_call_template = call_template
    dispatcher.get_overload = lambda signature: callee().get_overload(signature)
