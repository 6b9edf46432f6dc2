"""Runs inside gdb. It loads the shim, and tells the server what gdb does not tell its target."""

import functools
import gc
import json
import os
import re
import socket
import sys
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Set

import gdb

Message = Dict[str, Any]
Handler = Callable[[Any], None]

# gdb finds its C++ catchpoints by these names.
CATCHPOINT_FUNCTIONS = ["__cxa_throw", "__cxa_rethrow", "__cxa_begin_catch"]
HARDWARE_WATCHPOINTS = [gdb.BP_HARDWARE_WATCHPOINT, gdb.BP_READ_WATCHPOINT, gdb.BP_ACCESS_WATCHPOINT]
# Why the shim calls the script.
CHECK_BREAKPOINTS, WANT_LIBRARY, ADD_LIBRARY, SHOW_WARNINGS = range(4)


def execute(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def warn(text: str) -> None:
    gdb.write(f"warning: {text}\n", gdb.STDERR)


class Server:
    """One message of JSON to a line, in both directions."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.unread = b""
        self.told: Message = {}

    def tell(self, is_running: bool, **state: Any) -> None:
        """Sends what has changed. While the program runs, the server must act before gdb goes on."""
        news = {name: value for name, value in state.items() if self.told.get(name) != value}
        if not news:
            return
        self.told.update(news)
        waits = is_running and "breakpoints" in news
        try:
            line = json.dumps({**news, "waits": waits}).encode() + b"\n"
            self.connection.sendall(line, socket.MSG_NOSIGNAL)
        except OSError:
            return
        while waits and self.receive(flags=0) is False:
            pass

    def receive(self, flags: int = socket.MSG_DONTWAIT) -> Optional[bool]:
        """Shows any warnings, and says whether the server has acted. None if it has said nothing."""
        try:
            block = self.connection.recv(1 << 16, flags)
        except OSError:
            return None
        *lines, self.unread = (self.unread + block).split(b"\n")
        messages = [json.loads(line) for line in lines]
        for message in messages:
            if "warn" in message:
                warn(message["warn"])
        return any("noted" in message for message in messages) if block else None


class Shim:
    """The library that stands between gdb and the kernel."""

    def __init__(self, path: str) -> None:
        # Some builds of Python lack it, and a gdb that connects to a server has no need of it.
        import ctypes as c

        library = c.PyDLL(path)

        def function(name: str, result: Any, *arguments: Any) -> Any:
            return c.PYFUNCTYPE(result, *arguments)(("jitscope_" + name, library))

        self.callback_type = c.CFUNCTYPE(None, c.c_int)
        self.handler_type = c.PYFUNCTYPE(None, c.py_object)
        self.keep = lambda callback: c.pythonapi.Py_IncRef(c.py_object(callback))
        self.start = function("install", c.c_bool, c.c_int, c.c_int, c.c_uint64, self.callback_type)
        self.selected = function("selected", None, c.c_int)
        self.wake = function("wake", None)
        self.is_announcing = function("is_announcing", c.c_bool)
        self.call_uninterrupted = functools.partial(
            function("call_uninterrupted", None, c.c_void_p, c.c_void_p, self.handler_type, c.py_object),
            c.pythonapi.PyOS_InterruptOccurred,
            c.pythonapi.PyErr_SetInterrupt,
        )

    def install(self, connection: int, server: int, synthetic: int, called: Callable[[int], None]) -> bool:
        callback = self.callback_type(called)
        self.keep(callback)
        return bool(self.start(connection, server, synthetic, callback))

    def uninterrupted(self, handler: Handler) -> Handler:
        """Python would raise a Ctrl-C that is meant for gdb in the handler, and gdb would lose it."""
        return functools.partial(self.call_uninterrupted, self.handler_type(handler))


class Known(NamedTuple):
    hits: int
    kind: int
    locations: List[str]
    addresses: List[int]

    def is_catchpoint(self) -> bool:
        return self.kind == getattr(gdb, "BP_CATCHPOINT", None)


def describe(breakpoint: gdb.Breakpoint) -> Known:
    try:
        locations = [breakpoint.location] if breakpoint.location else []
    except UnicodeError:
        locations = [""]
    addresses = [place.address or 0 for place in getattr(breakpoint, "locations", [])]
    known = Known(breakpoint.hit_count, breakpoint.type, locations, addresses)
    return known._replace(locations=CATCHPOINT_FUNCTIONS) if known.is_catchpoint() else known


class Breakpoints:
    """All of them, with the dprintfs, of which Python hears nothing."""

    def __init__(self) -> None:
        self.known = {it.number: describe(it) for it in gdb.breakpoints()}
        self.seen: Set[int] = set(self.known)
        self.last_number = 0
        # None if they cannot be found.
        self.dprintfs: Optional[List[str]] = []

    def note(self, breakpoint: gdb.Breakpoint) -> bool:
        """Says whether it has changed by more than a hit."""
        before = self.known.get(breakpoint.number)
        if before and before.hits + 1 == breakpoint.hit_count:
            self.known[breakpoint.number] = before._replace(hits=before.hits + 1)
            return False
        self.known[breakpoint.number] = describe(breakpoint)
        self.seen.add(breakpoint.number)
        return True

    def has_unseen(self) -> bool:
        """A dprintf shows only as a number that Python has not seen."""
        number = last_breakpoint_number()
        if self.seen.issuperset(range(self.last_number + 1, number + 1)):
            self.last_number = number
        return self.last_number != number

    def find_dprintfs(self) -> None:
        if not self.has_unseen():
            return
        self.last_number = last_breakpoint_number()
        if hasattr(gdb, "execute_mi"):
            table: Any = gdb.execute_mi("-break-list")["BreakpointTable"]
            rows = [row for row in table["body"] if row["type"] == "dprintf"]
            self.dprintfs = [row.get("original-location", "") for row in rows]
        elif any(known.is_catchpoint() for known in self.known.values()):
            # gdb 13 can crash in saving one.
            self.dprintfs = None
        else:
            with open(os.memfd_create("breakpoints"), "rb") as saved:
                execute(f"save breakpoints /proc/self/fd/{saved.fileno()}")
                commands = saved.read().decode(errors="replace")
            self.dprintfs = re.findall(r'^dprintf (.*?)[, ]+"', commands, re.MULTILINE)

    def locations(self) -> List[str]:
        visible = [it for known in self.known.values() for it in known.locations]
        return visible + (self.dprintfs or [])

    def addresses(self) -> List[int]:
        return [it for known in self.known.values() for it in known.addresses]

    def has_watchpoint(self) -> bool:
        kinds = [gdb.BP_WATCHPOINT, *HARDWARE_WATCHPOINTS]
        return any(known.kind in kinds for known in self.known.values())


def last_breakpoint_number() -> int:
    number = gdb.convenience_variable("bpnum")
    return int(number) if number is not None and number.type.code == gdb.TYPE_CODE_INT else 0


class Gdb:
    """Keeps the server up to date. With no shim, gdb is that server's remote client."""

    def __init__(self, server: Server, shim: Optional[Shim] = None, library: str = "") -> None:
        self.server = server
        self.shim = shim
        self.breakpoints = Breakpoints()
        self.is_running = False
        self.takes_commands = False
        self.watches_frame = False
        # The synthetic library, which is loaded only for a program that has perf files.
        self.library = library
        self.wants_library = False
        self.is_library_posted = False
        self.has_library: Optional[bool] = None
        # All that gdb calls for a new object file, and how many those were when last told.
        self.hooks: List[Any] = []
        self.hooks_told = 0

    def listen(self) -> None:
        handlers: Dict[str, Handler] = {
            "breakpoint_created": self.breakpoint_changed,
            "breakpoint_modified": self.breakpoint_changed,
            "breakpoint_deleted": self.breakpoint_deleted,
            "cont": self.resuming,
            "inferior_call": self.calling,
            "stop": self.stopped,
            "exited": self.stopped,
            "before_prompt": self.prompting,
            "free_objfile": self.object_file_freed,
            "new_objfile": self.object_file_loaded,
        }
        # Older releases of gdb lack some events.
        for name in filter(lambda it: hasattr(gdb.events, it), handlers):
            handler = self.shim.uninterrupted(handlers[name]) if self.shim else handlers[name]
            getattr(gdb.events, name).connect(functools.partial(handler, None) if name == "before_prompt" else handler)
        # Only the garbage collector can find the list that the last one is on.
        self.hooks = next(it for it in gc.get_referrers(handler) if isinstance(it, list))
        self.own_hook = handler
        self.tell()

    def breakpoint_changed(self, breakpoint: gdb.Breakpoint) -> None:
        if self.breakpoints.note(breakpoint):
            self.commanded()

    def breakpoint_deleted(self, breakpoint: gdb.Breakpoint) -> None:
        self.breakpoints.known.pop(breakpoint.number, None)
        self.tell()

    def resuming(self, event: Any) -> None:
        self.calling(event)
        self.is_running = True

    def calling(self, _event: Any) -> None:
        self.breakpoints.find_dprintfs()
        self.watches_frame = self.breakpoints.has_watchpoint() and (
            len(gdb.inferiors()) > 1 or "watchpoint scope" in execute("maint info breakpoints")
        )
        self.takes_commands |= bool(gdb.parameter("mi-async")) or "gdb.dap" in sys.modules
        self.commanded()

    def commanded(self) -> None:
        """The command may keep pointers to the frames of the selected thread."""
        thread = gdb.selected_thread()
        if self.shim and thread is not None:
            self.shim.selected(thread.ptid[1])
        self.tell()

    def stopped(self, _event: Any) -> None:
        self.is_running = self.takes_commands = False
        if self.shim:
            self.shim.wake()
        self.server.receive()

    def prompting(self, _event: None) -> None:
        if self.is_running:
            self.breakpoints.find_dprintfs()
            self.takes_commands = True
            self.tell()

    def object_file_freed(self, _event: Any) -> None:
        """gdb would next evaluate its watchpoints with the symbols of a merged entry that has been
        replaced. Enabling one has gdb look them up again, and the entry is off its list by now."""
        if not (self.shim and self.shim.is_announcing() and self.breakpoints.has_watchpoint()):
            return
        execute("maint flush symbol-cache")
        for watchpoint in gdb.breakpoints():
            if watchpoint.type in HARDWARE_WATCHPOINTS:
                was_enabled = watchpoint.enabled
                watchpoint.enabled = True
                if not was_enabled:
                    watchpoint.enabled = False

    def object_file_loaded(self, _event: Any) -> None:
        if self.wants_library and self.has_library is None:
            self.has_library = False
            try:
                execute(f"with confirm off -- add-symbol-file {self.library}")
                self.has_library = True
            except gdb.error as error:
                warn(f"perf files will not be read: {error}")
            self.tell(can_wait=False)

    def called_by_shim(self, reason: int) -> None:
        """gdb is in the middle of its own work, so no command may run."""
        if reason == CHECK_BREAKPOINTS:
            if len(self.hooks) != self.hooks_told or self.breakpoints.has_unseen():
                self.tell(can_wait=False)
        elif reason == WANT_LIBRARY:
            self.wants_library = True
        elif reason == SHOW_WARNINGS:
            self.server.receive()
        elif reason == ADD_LIBRARY and not self.is_library_posted:
            self.is_library_posted = True
            gdb.post_event(self.add_library)

    def add_library(self) -> None:
        self.object_file_loaded(None)
        if self.shim:
            self.shim.wake()

    def needs_true_frames(self) -> bool:
        return self.watches_frame or self.breakpoints.has_watchpoint() and not self.shim

    def doubt(self) -> Optional[str]:
        """Why gdb must read each entry as soon as it is made, if it must."""
        hooks = [it for it in self.hooks if it is not self.own_hook]
        if any(not str(getattr(it, "__module__", "")).startswith("gdb.dap") for it in hooks):
            return "a script acts on each new object file"
        if gdb.parameter("non-stop"):
            return "gdb is in non-stop mode"
        if gdb.parameter("basenames-may-differ") or gdb.parameter("case-sensitive") == "off":
            return "gdb matches names loosely"
        if self.needs_true_frames():
            return "a watchpoint depends on a frame"
        if self.breakpoints.dprintfs is None or self.breakpoints.has_unseen():
            return "the place of a dprintf is not known"
        # Only the shim notices a dprintf that is set while the program runs.
        if self.takes_commands and not self.shim:
            return "gdb takes commands while the program runs"
        return None

    def tell(self, can_wait: bool = True) -> None:
        self.hooks_told = len(self.hooks)
        can_let_go = self.shim and hasattr(gdb.events, "free_objfile")
        self.server.tell(
            can_wait and self.is_running,
            breakpoints={"locations": self.breakpoints.locations(), "unsure": self.doubt()},
            addresses=self.breakpoints.addresses(),
            state={
                "takes_commands": self.takes_commands,
                "needs_true_frames": self.needs_true_frames(),
                "holds_symbols": self.breakpoints.has_watchpoint() and not can_let_go,
                "has_library": self.has_library,
            },
        )


class Files(NamedTuple):
    """The descriptors that jitscope has handed down."""

    script: int
    shim: int
    library: int
    script_socket: int
    shim_socket: int


def start_native(files: Files, server: int, synthetic: int) -> None:
    """For a gdb that traces programs itself. The server ends once the script has hung up."""
    for descriptor in files:
        os.set_inheritable(descriptor, False)
    connection = socket.socket(fileno=files.script_socket)
    try:
        shim = Shim(f"/proc/self/fd/{files.shim}")
        script = Gdb(Server(connection), shim, f"/proc/self/fd/{files.library}")
        if not shim.install(files.shim_socket, server, synthetic, script.called_by_shim):
            raise OSError("its calls of the C library cannot be redirected")
        script.listen()
    except (ImportError, OSError) as error:
        warn(f"this gdb runs without jitscope: {error}")
        connection.close()


def start_remote(listener: int, private: List[int]) -> None:
    """For a gdb that connects to the debug server."""
    for descriptor in (listener, *private):
        os.set_inheritable(descriptor, False)
    Gdb(Server(socket.socket(fileno=listener).accept()[0])).listen()
