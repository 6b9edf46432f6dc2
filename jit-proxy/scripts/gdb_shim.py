"""The shim's functions, as Python calls them. It is loaded in front of `in_gdb.py`."""

import functools
from typing import Any, Callable

Handler = Callable[[Any], None]

# Why the shim calls the script.
CHECK_BREAKPOINTS, WANT_LIBRARY, ADD_LIBRARY, SHOW_WARNINGS = range(4)


class Shim:
    """The library that stands between gdb and the kernel."""

    def __init__(self, path: str) -> None:
        # Some builds of Python lack it, and a gdb that connects to a server has no need of it.
        import ctypes as c

        library = c.PyDLL(path)

        def function(name: str, result: Any, *arguments: Any) -> Any:
            return c.PYFUNCTYPE(result, *arguments)(("jitscope_" + name, library))

        self.callback_type = c.CFUNCTYPE(None, c.c_int, c.c_int)
        self.handler_type = c.PYFUNCTYPE(None, c.py_object)
        self.keep = lambda callback: c.pythonapi.Py_IncRef(c.py_object(callback))
        self.start = function("install", c.c_bool, c.c_int, c.c_int, c.c_uint64, self.callback_type)
        self.selected = function("selected", None, c.c_int)
        self.wake = function("wake", None)
        self.next_overwritten = function("next_overwritten", c.c_uint64)
        self.is_announcing = function("is_announcing", c.c_bool)
        self.call_uninterrupted = functools.partial(
            function("call_uninterrupted", None, c.c_void_p, c.c_void_p, self.handler_type, c.py_object),
            c.pythonapi.PyOS_InterruptOccurred,
            c.pythonapi.PyErr_SetInterrupt,
        )

    def install(self, connection: int, server: int, synthetic: int, called: Callable[[int, int], None]) -> bool:
        callback = self.callback_type(called)
        self.keep(callback)
        return bool(self.start(connection, server, synthetic, callback))

    def uninterrupted(self, handler: Handler) -> Handler:
        """Python would raise a Ctrl-C that is meant for gdb in the handler, and gdb would lose it."""
        return functools.partial(self.call_uninterrupted, self.handler_type(handler))
