"""Runs inside gdb. It loads the shim, and tells the server what gdb does not tell its target."""

import gc
import json
import os
import re
import socket
import sys
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Set

import gdb

Message = Dict[str, Any]

# gdb finds its C++ catchpoints by these names.
CATCHPOINT_FUNCTIONS = ["__cxa_throw", "__cxa_rethrow", "__cxa_begin_catch"]
# Why the shim calls the script.
CHECK_BREAKPOINTS, WANT_LIBRARY, ADD_LIBRARY, SHOW_WARNINGS = range(4)


def execute(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def on(name: str, handler: Callable[..., None]) -> None:
    """Older releases of gdb lack some events."""
    if hasattr(gdb.events, name):
        getattr(gdb.events, name).connect(handler)


def is_running() -> bool:
    return any(thread.is_running() for inferior in gdb.inferiors() for thread in inferior.threads())


def warn(text: str) -> None:
    gdb.write(f"warning: {text}\n", gdb.STDERR)


class Server:
    """One message of JSON to a line, in both directions."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.unread = b""
        self.told: Message = {}

    def tell(self, can_wait: bool, **state: Any) -> None:
        """Sends what has changed. While the program runs, the server must act before gdb goes on."""
        news = {name: value for name, value in state.items() if self.told.get(name) != value}
        if not news:
            return
        self.told.update(news)
        waits = can_wait and "breakpoints" in news and is_running()
        try:
            line = json.dumps({**news, "waits": waits}).encode() + b"\n"
            self.connection.sendall(line, socket.MSG_NOSIGNAL)
        except OSError:
            return
        while waits and self.receive(timeout=10) is False:
            pass

    def receive(self, timeout: float = 0) -> Optional[bool]:
        """Shows any warnings, and says whether the server has acted. None if it has said nothing."""
        try:
            self.connection.settimeout(timeout)
            block = self.connection.recv(1 << 16)
        except OSError:
            block = b""
        finally:
            self.connection.settimeout(None)
        *lines, self.unread = (self.unread + block).split(b"\n")
        messages = [json.loads(line) for line in lines]
        for message in messages:
            if "warn" in message:
                warn(message["warn"])
        return any("noted" in message for message in messages) if block else None


class Known(NamedTuple):
    hits: int
    is_catchpoint: bool
    locations: List[str]
    watched: List[str]
    addresses: List[int]


def describe(breakpoint: gdb.Breakpoint) -> Known:
    is_catchpoint = breakpoint.type == getattr(gdb, "BP_CATCHPOINT", None)
    try:
        locations = [breakpoint.location] if breakpoint.location else []
        watched = [breakpoint.expression] if breakpoint.expression else []
    except UnicodeError:
        locations, watched = [""], []
    if is_catchpoint:
        locations = CATCHPOINT_FUNCTIONS
    addresses = [place.address or 0 for place in getattr(breakpoint, "locations", [])]
    return Known(breakpoint.hit_count, is_catchpoint, locations, watched, addresses)


class Breakpoints:
    """All of them, with the dprintfs, of which Python hears nothing."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.changed = changed
        self.known = {it.number: describe(it) for it in gdb.breakpoints()}
        self.seen: Set[int] = set(self.known)
        self.last_number = 0
        # None if they cannot be found.
        self.dprintfs: Optional[List[str]] = []
        on("breakpoint_created", self.note)
        on("breakpoint_modified", self.note)
        on("breakpoint_deleted", self.forget)

    def note(self, breakpoint: gdb.Breakpoint) -> None:
        before = self.known.get(breakpoint.number)
        if before and before.hits + 1 == breakpoint.hit_count:
            self.known[breakpoint.number] = before._replace(hits=before.hits + 1)
        else:
            self.known[breakpoint.number] = describe(breakpoint)
            self.seen.add(breakpoint.number)
            self.changed()

    def forget(self, breakpoint: gdb.Breakpoint) -> None:
        self.known.pop(breakpoint.number, None)
        self.changed()

    def has_unseen(self) -> bool:
        """A dprintf shows only as a number that Python has not seen."""
        last = gdb.convenience_variable("bpnum")
        number = int(last) if last is not None and last.type.code == gdb.TYPE_CODE_INT else 0
        if self.seen.issuperset(range(self.last_number + 1, number + 1)):
            self.last_number = number
            return False
        return True

    def find_dprintfs(self) -> None:
        if not self.has_unseen():
            return
        self.last_number = int(gdb.convenience_variable("bpnum") or 0)
        if hasattr(gdb, "execute_mi"):
            table: Any = gdb.execute_mi("-break-list")["BreakpointTable"]
            rows = [row for row in table["body"] if row["type"] == "dprintf"]
            self.dprintfs = [row.get("original-location", "") for row in rows]
        elif any(it.is_catchpoint for it in self.known.values()):
            # gdb 13 can crash in saving one.
            self.dprintfs = None
        else:
            with open(os.memfd_create("breakpoints"), "rb") as saved:
                execute(f"save breakpoints /proc/self/fd/{saved.fileno()}")
                commands = saved.read().decode(errors="replace")
            self.dprintfs = re.findall(r'^dprintf (.*?)[, ]+"', commands, re.MULTILINE)

    def all(self, field: str) -> List[Any]:
        return [it for known in self.known.values() for it in getattr(known, field)]


class Gdb:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.shim: Optional[Shim] = None
        self.breakpoints = Breakpoints(self.changed)
        self.watches_frame = False
        self.takes_commands = False
        self.handlers: Optional[List[Any]] = None
        self.own_handler = self.object_file_loaded
        on("new_objfile", self.own_handler)
        on("cont", self.resuming)
        on("inferior_call", self.resuming)
        on("stop", self.stopped)
        on("before_prompt", self.prompting)

    def changed(self) -> None:
        if self.shim:
            self.shim.select()
        self.tell()

    def resuming(self, _event: Any) -> None:
        self.breakpoints.find_dprintfs()
        self.watches_frame = bool(self.breakpoints.all("watched")) and (
            len(gdb.inferiors()) > 1 or "watchpoint scope" in execute("maint info breakpoints")
        )
        self.takes_commands = bool(gdb.parameter("mi-async")) or "gdb.dap" in sys.modules
        self.changed()

    def stopped(self, _event: Any) -> None:
        self.server.receive()

    def prompting(self) -> None:
        if is_running():
            self.breakpoints.find_dprintfs()
            self.takes_commands = True
            self.tell()

    def object_file_loaded(self, _event: Any) -> None:
        if self.shim:
            self.shim.add_library()

    def has_hooks(self) -> bool:
        """Whether a script expects to run as each entry is read. Only the collector can find their list."""
        if self.handlers is None:
            lists = [it for it in gc.get_referrers(self.own_handler) if isinstance(it, list)]
            self.handlers = lists[0] if lists else []
        others = [it for it in self.handlers if it is not self.own_handler]
        return any(not str(getattr(it, "__module__", "")).startswith("gdb.dap") for it in others)

    def doubt(self) -> Optional[str]:
        """Why gdb must read each entry as soon as it is made, if it must."""
        watches = bool(self.breakpoints.all("watched"))
        if gdb.parameter("non-stop"):
            return "gdb is in non-stop mode"
        if gdb.parameter("basenames-may-differ") or gdb.parameter("case-sensitive") == "off":
            return "gdb matches names loosely"
        if self.has_hooks():
            return "a script acts on each new object file"
        if self.watches_frame or watches and not self.shim:
            return "a watchpoint depends on a frame"
        # Only the shim notices a dprintf that is set while the program runs.
        if self.breakpoints.dprintfs is None or self.breakpoints.has_unseen():
            return "the place of a dprintf is not known"
        if self.takes_commands and not self.shim:
            return "gdb takes commands while the program runs"
        return None

    def tell(self, can_wait: bool = True) -> None:
        watched = self.breakpoints.all("watched")
        self.server.tell(
            can_wait,
            breakpoints={
                "locations": self.breakpoints.all("locations") + (self.breakpoints.dprintfs or []),
                "watched": watched,
                "unsure": self.doubt(),
            },
            addresses=self.breakpoints.all("addresses"),
            state={
                "takes_commands": self.takes_commands,
                "needs_true_frames": self.watches_frame or bool(watched) and not self.shim,
                "has_library": self.shim and self.shim.has_library,
            },
        )


class Shim:
    """The library that stands between gdb and the kernel."""

    def __init__(self, gdb_side: Gdb, path: str, library: str) -> None:
        import ctypes

        self.gdb_side = gdb_side
        self.library = library
        self.wants_library = False
        self.is_posted = False
        self.has_library: Optional[bool] = None
        self.hooks = 0
        self.functions = ctypes.PyDLL(path)
        self.callback = ctypes.CFUNCTYPE(None, ctypes.c_int)(self.called)
        # The shim keeps it for as long as gdb lives.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self.functions.jitscope_install.restype = ctypes.c_bool
        self.functions.jitscope_install.argtypes = [
            ctypes.c_int,
            ctypes.c_int,
            ctypes.c_uint64,
            type(self.callback),
        ]

    def install(self, connection: int, server: int, synthetic: int) -> bool:
        return bool(self.functions.jitscope_install(connection, server, synthetic, self.callback))

    def select(self) -> None:
        thread = gdb.selected_thread()
        if thread is not None:
            self.functions.jitscope_selected(thread.ptid[1])

    def called(self, reason: int) -> None:
        """gdb is in the middle of its own work, so no command may run."""
        if reason == CHECK_BREAKPOINTS:
            hooks = len(self.gdb_side.handlers or [])
            if hooks != self.hooks or self.gdb_side.breakpoints.has_unseen():
                self.hooks = hooks
                self.gdb_side.tell(can_wait=False)
        elif reason == WANT_LIBRARY:
            self.wants_library = True
        elif reason == SHOW_WARNINGS:
            self.gdb_side.server.receive()
        elif not self.is_posted:
            self.is_posted = True
            gdb.post_event(self.add_library_and_wake)

    def add_library(self) -> None:
        if self.wants_library and self.has_library is None:
            self.has_library = False
            try:
                execute(f"with confirm off -- add-symbol-file {self.library}")
                self.has_library = True
            except gdb.error as error:
                warn(f"perf files will not be read: {error}")
            self.gdb_side.tell(can_wait=False)

    def add_library_and_wake(self) -> None:
        self.add_library()
        self.functions.jitscope_wake()


def start_remote(listener: int, private: List[int]) -> None:
    """For a gdb that connects to the debug server."""
    for descriptor in (listener, *private):
        os.set_inheritable(descriptor, False)
    Gdb(Server(socket.socket(fileno=listener).accept()[0])).tell()


class Files(NamedTuple):
    """The descriptors that jitscope has handed down."""

    script: int
    shim: int
    library: int
    script_socket: int
    shim_socket: int


def start_native(files: Files, server: int, synthetic: int) -> None:
    """For a gdb that traces programs itself. The server ends if its sockets are closed."""
    for descriptor in files:
        os.set_inheritable(descriptor, False)
    gdb_side = Gdb(Server(socket.socket(fileno=files.script_socket)))
    try:
        shim = Shim(gdb_side, f"/proc/self/fd/{files.shim}", f"/proc/self/fd/{files.library}")
        if not shim.install(files.shim_socket, server, synthetic):
            raise OSError("its calls of the C library cannot be redirected")
        gdb_side.shim = shim
        gdb_side.tell()
    except (ImportError, OSError) as error:
        warn(f"this gdb runs without jitscope: {error}")
        gdb_side.server.connection.shutdown(socket.SHUT_RDWR)
