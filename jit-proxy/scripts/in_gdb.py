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
# Whether gdb says when it frees an object file, as 13 and later do.
CAN_LET_GO = hasattr(gdb.events, "free_objfile")
# Why the shim calls the script.
CHECK_BREAKPOINTS, WANT_LIBRARY, ADD_LIBRARY, SHOW_WARNINGS = range(4)


def execute(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def listing(command: str) -> str:
    """Listing breakpoints sets `$_`, which is the user's."""
    before = gdb.convenience_variable("_")
    try:
        return execute(command)
    finally:
        gdb.set_convenience_variable("_", before)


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


class Known(NamedTuple):
    hits: int
    kind: int
    locations: List[str]
    addresses: List[int]


def describe(breakpoint: gdb.Breakpoint) -> Known:
    try:
        locations = [breakpoint.location] if breakpoint.location else []
    except UnicodeError:
        locations = [""]
    addresses = [place.address or 0 for place in getattr(breakpoint, "locations", [])]
    if breakpoint.type == getattr(gdb, "BP_CATCHPOINT", None):
        locations = CATCHPOINT_FUNCTIONS
    return Known(breakpoint.hit_count, breakpoint.type, locations, addresses)


class Breakpoints:
    """All of them. Python hears nothing of a dprintf, or of a breakpoint on an indirect function."""

    def __init__(self) -> None:
        self.known = {it.number: describe(it) for it in gdb.breakpoints()}
        self.seen: Set[int] = set(self.known)
        self.all_seen = 0
        self.languages: Dict[int, str] = {}
        self.hidden: Dict[int, List[str]] = {}

    def note(self, breakpoint: gdb.Breakpoint) -> bool:
        """Says whether it has changed by more than a hit."""
        before = self.known.get(breakpoint.number)
        if before and before.hits + 1 == breakpoint.hit_count:
            self.known[breakpoint.number] = before._replace(hits=before.hits + 1)
            return False
        self.known[breakpoint.number] = describe(breakpoint)
        self.seen.add(breakpoint.number)
        if not before and breakpoint.type in HARDWARE_WATCHPOINTS and CAN_LET_GO:
            self.languages[breakpoint.number] = gdb.current_language()
        return True

    def unseen(self) -> List[int]:
        """Those show only as numbers."""
        last = gdb.convenience_variable("bpnum")
        number = int(last) if last is not None and last.type.code == gdb.TYPE_CODE_INT else 0
        unseen = [it for it in range(self.all_seen + 1, number + 1) if it not in self.seen]
        self.all_seen = unseen[0] - 1 if unseen else number
        return unseen

    def find_unseen(self) -> None:
        """Also drops those that have been deleted."""
        numbers = [*self.hidden, *self.unseen()]
        self.seen.update(numbers)
        found = {number: locations_shown(number) for number in numbers}
        self.hidden = {it: self.hidden.get(it, now) for it, now in found.items() if now}

    def locations(self) -> List[str]:
        lists = [known.locations for known in self.known.values()] + list(self.hidden.values())
        return [location for some in lists for location in some]

    def addresses(self) -> List[int]:
        return [it for known in self.known.values() for it in known.addresses]

    def has_watchpoint(self) -> bool:
        kinds = [gdb.BP_WATCHPOINT, *HARDWARE_WATCHPOINTS]
        return any(known.kind in kinds for known in self.known.values())


def locations_shown(number: int) -> List[str]:
    """Locations that cover those of a breakpoint, if it exists. An empty one covers everything."""
    # `save breakpoints` has what was typed, but crashes gdb 13 on several kinds of breakpoint.
    rows = re.findall(rf"^{number}\b.*", listing(f"info breakpoints {number}"), re.MULTILINE)
    found: List[str] = []
    for row in rows:
        pending = re.search(r'<PENDING> +(.*?)([, ]+".*)?$', row)
        source = re.search(r" in (.*) at (.*):\d+", row)
        symbol = re.search(r" 0x\w+ <(.*?)(\+\d+)?>$", row)
        if pending:
            found.append(pending[1])
        elif source:
            found += [source[1], source[2] + ":0"]
        elif "<MULTIPLE>" not in row:
            found.append(symbol[1] if symbol else "")
    return found


def insert_again(addresses: Set[int]) -> None:
    """Has gdb take out its breakpoints at these addresses, and put them back in the code that is there now."""
    if not addresses:
        return
    rows = re.findall(r"^(\d+)(\.\d+)? .* y +(0x\w+)", listing("info breakpoints"), re.MULTILINE)
    locations = [number + (part or ".1") for number, part, at in rows if int(at, 16) in addresses]
    for command in ("disable", "enable") if locations else ():
        execute(" ".join([command, *locations]))


class Library:
    """The synthetic library. gdb is given it only for a process that has perf files and no engine."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.wanted: Set[int] = set()
        self.outcomes: Dict[int, bool] = {}

    def add_where_wanted(self) -> bool:
        """Says whether it was wanted anywhere."""
        due = [it for it in gdb.inferiors() if it.pid in self.wanted] if self.wanted else []
        self.wanted.clear()
        for inferior in due:
            try:
                if all(it.username != self.path for it in inferior.progspace.objfiles()):
                    self.add(inferior)
                self.outcomes[inferior.pid] = True
            except gdb.error as error:
                warn(f"perf files will not be read: {error}")
                self.outcomes[inferior.pid] = False
        return bool(due)

    def add(self, inferior: gdb.Inferior) -> None:
        selected = gdb.selected_thread()
        if inferior != gdb.selected_inferior():
            inferior.threads()[0].switch()
        execute(f"with confirm off -- add-symbol-file {self.path}")
        if selected is not None and selected != gdb.selected_thread():
            selected.switch()


class Gdb:
    """Keeps the server up to date. With no shim, gdb is that server's remote client."""

    def __init__(self, server: Server, shim: Optional[Shim] = None, library: str = "") -> None:
        self.server = server
        self.shim = shim
        self.breakpoints = Breakpoints()
        self.is_running = False
        self.takes_commands = False
        self.watches_frame = False
        self.failure: Optional[str] = None
        self.library = Library(library)
        self.is_library_posted = False
        # All that gdb calls for a new object file, and how many those were when last told.
        self.hooks: List[Any] = []
        self.hooks_told = 0

    def listen(self) -> None:
        handlers: Dict[str, Handler] = {
            "breakpoint_created": self.breakpoint_created,
            "breakpoint_modified": self.breakpoint_modified,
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
            handler: Handler = functools.partial(self.guarded, handlers[name])
            handler = self.shim.uninterrupted(handler) if self.shim else handler
            has_no_event = name == "before_prompt"
            getattr(gdb.events, name).connect(functools.partial(handler, None) if has_no_event else handler)
        # Only the garbage collector can find the list that the last one is on.
        self.hooks = next(it for it in gc.get_referrers(handler) if isinstance(it, list))
        self.own_hook = handler
        self.tell()

    def guarded(self, handler: Handler, event: Any) -> None:
        """A script that has failed may have missed a breakpoint, so nothing is held back after that."""
        try:
            handler(event)
        except Exception as error:
            self.failure = f"jitscope's script has failed: {error!r}"
            self.server.tell(False, breakpoints={"unsure": self.failure})

    def breakpoint_created(self, breakpoint: gdb.Breakpoint) -> None:
        self.breakpoints.note(breakpoint)
        self.commanded()

    def breakpoint_modified(self, breakpoint: gdb.Breakpoint) -> None:
        """Its location is never changed, only what that comes to."""
        if self.breakpoints.note(breakpoint):
            self.server.tell(False, addresses=self.breakpoints.addresses())

    def breakpoint_deleted(self, breakpoint: gdb.Breakpoint) -> None:
        self.breakpoints.known.pop(breakpoint.number, None)
        self.tell()

    def resuming(self, event: Any) -> None:
        self.calling(event)
        self.is_running = True

    def calling(self, _event: Any) -> None:
        self.breakpoints.find_unseen()
        self.watches_frame = self.breakpoints.has_watchpoint() and (
            len(gdb.inferiors()) > 1 or "watchpoint scope" in listing("maint info breakpoints")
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
            self.breakpoints.find_unseen()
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
                language = self.breakpoints.languages.get(watchpoint.number, "auto")
                execute(f"with language {language} -- enable {watchpoint.number}")
                if not was_enabled:
                    watchpoint.enabled = False

    def object_file_loaded(self, _event: Any) -> None:
        if self.shim:
            insert_again(set(iter(self.shim.next_overwritten, 0)))
        if self.library.add_where_wanted():
            self.tell(can_wait=False)

    def called_by_shim(self, reason: int, pid: int) -> None:
        """gdb is in the middle of its own work, so no command may run."""
        if reason == CHECK_BREAKPOINTS:
            if len(self.hooks) != self.hooks_told or self.breakpoints.unseen():
                self.tell(can_wait=False)
        elif reason == WANT_LIBRARY:
            self.library.wanted.add(pid)
        elif reason == SHOW_WARNINGS:
            self.server.receive()
        elif reason == ADD_LIBRARY and not self.is_library_posted:
            self.is_library_posted = True
            gdb.post_event(self.add_library)

    def add_library(self) -> None:
        self.is_library_posted = False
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
        if self.breakpoints.unseen():
            return "the place of a dprintf is not known"
        # Only the shim notices a dprintf that is set while the program runs.
        if self.takes_commands and not self.shim:
            return "gdb takes commands while the program runs"
        return None

    def tell(self, can_wait: bool = True) -> None:
        self.hooks_told = len(self.hooks)
        self.server.tell(
            can_wait and self.is_running,
            breakpoints={"locations": self.breakpoints.locations(), "unsure": self.failure or self.doubt()},
            addresses=self.breakpoints.addresses(),
            libraries=list(self.library.outcomes.items()),
            state={
                "takes_commands": self.takes_commands,
                "needs_true_frames": self.needs_true_frames(),
                "holds_symbols": self.breakpoints.has_watchpoint() and not (self.shim and CAN_LET_GO),
            },
        )


def start_native(server: int, synthetic: int, address: str, shim_path: str, library: str) -> None:
    """For a gdb that traces programs itself. The server ends once the script has hung up."""
    own, shims = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    try:
        own.connect(address)
        shims.connect(address)
        shim = Shim(shim_path)
        script = Gdb(Server(own), shim, library)
        if not shim.install(shims.detach(), server, synthetic, script.called_by_shim):
            raise OSError("its calls of the C library cannot be redirected")
        script.listen()
    except (ImportError, OSError) as error:
        warn(f"this gdb runs without jitscope: {error}")
        own.close()


def start_remote(listener: int, private: List[int]) -> None:
    """For a gdb that connects to the debug server."""
    for descriptor in (listener, *private):
        os.set_inheritable(descriptor, False)
    Gdb(Server(socket.socket(fileno=listener).accept()[0])).listen()
