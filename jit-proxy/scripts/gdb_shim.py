"""The shim's functions, as Python calls them. It is loaded in front of `in_gdb.py`."""

import functools
from typing import Any, Callable, NamedTuple

import gdb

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
        self.keep: Handler = lambda callback: c.pythonapi.Py_IncRef(c.py_object(callback))
        self.start = function("install", c.c_bool, c.c_int, c.c_int, c.c_uint64, self.callback_type)
        self.selected = function("selected", None, c.c_int)
        self.wake = function("wake", None)
        self.next_overwritten = function("next_overwritten", c.c_uint64)
        self.position = (c.c_uint64 * 2)()
        self.true_position = function("true_position", c.c_bool, c.c_int, c.c_void_p)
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


class FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class TrueFrames:
    """An unwinder, by which gdb finds a watchpoint's frame from a thread that seems to be at a rendezvous."""

    name = "jitscope"
    enabled = True

    def __init__(self, shim: Shim) -> None:
        self.shim = shim

    def use(self, is_needed: bool) -> None:
        unwinders: Any = gdb.frame_unwinders
        unwinders[:] = [self] * is_needed + [it for it in unwinders if it is not self]

    def __call__(self, frame: Any) -> Any:
        thread = gdb.selected_thread()
        if not thread or not self.shim.true_position(thread.ptid[1], self.shim.position):
            return None
        pc, sp = frame.read_register("pc"), frame.read_register("sp")
        true_pc, true_sp = self.shim.position
        if int(sp) >= true_sp:
            return None
        caller = frame.create_unwind_info(FrameId(sp, pc))
        for register in frame.architecture().registers("general"):
            caller.add_saved_register(register.name, frame.read_register(register.name))
        # gdb looks a caller up by the byte before its return address.
        caller.add_saved_register("pc", gdb.Value(true_pc + 1).cast(pc.type))
        caller.add_saved_register("sp", gdb.Value(true_sp).cast(sp.type))
        return caller
