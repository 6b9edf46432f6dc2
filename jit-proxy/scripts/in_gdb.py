"""Runs inside gdb. It loads the shim, and tells the server what gdb does not tell its target."""

import contextlib
import functools
import gc
import json
import os
import re
import socket
import sys
from typing import TYPE_CHECKING, Any, Callable, Dict, List, Optional, Set

import gdb

if TYPE_CHECKING:
    from gdb_breakpoints import (
        CAN_LET_GO,
        HARDWARE_WATCHPOINTS,
        Breakpoints,
        execute,
        insert_again,
    )
    from gdb_shim import (
        ADD_LIBRARY,
        CHECK_BREAKPOINTS,
        SHOW_WARNINGS,
        WANT_LIBRARY,
        Handler,
        Shim,
        TrueFrames,
    )
    from gdb_signals import EVERY_SIGNAL, OwnSignals

Message = Dict[str, Any]
ET_CORE = b"\4\0"
AFTER_COMMANDS: Dict[str, Callable[[], None]] = vars(gdb).setdefault("jitscope_after", {})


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
        self.told.update(news)
        if is_running and "breakpoints" in news:
            self.ask({**news, "waits": True}, "noted")
        elif news:
            self.send(news)

    def question(self, **question: Any) -> Any:
        return self.ask({"question": question}, "answer")

    def ask(self, message: Message, answer: str) -> Any:
        """None if the server has gone."""
        self.send(message)
        while True:
            messages = self.receive(flags=0)
            found = [it[answer] for it in messages or [] if answer in it]
            if found or messages is None:
                return next(iter(found), None)

    def send(self, message: Message) -> None:
        with contextlib.suppress(OSError):
            self.connection.sendall(json.dumps(message).encode() + b"\n", socket.MSG_NOSIGNAL)

    def receive(self, flags: int = socket.MSG_DONTWAIT) -> Optional[List[Message]]:
        """Shows any lines for the user. None if the server has said nothing."""
        try:
            block = self.connection.recv(1 << 16, flags)
        except OSError:
            return None
        *lines, self.unread = (self.unread + block).split(b"\n")
        messages = [json.loads(line) for line in lines]
        for message in messages:
            if "say" in message:
                gdb.write(message["say"] + "\n", gdb.STDERR)
        return messages if block else None


class Monitor(gdb.Command):
    """Ask jitscope about the program's JIT code. `monitor help` lists the commands."""

    def __init__(self, server: Server) -> None:
        super().__init__("monitor", gdb.COMMAND_OBSCURE)
        self.server = server

    def invoke(self, argument: str, from_tty: bool) -> None:
        output = self.server.question(monitor=argument) if is_native() else None
        if output is None:
            raise gdb.GdbError("jitscope has taken this command over, and knows only `monitor jit`.")
        gdb.write(output)


def is_native() -> bool:
    """No command may run to find out, since the process may be half started or attached."""
    inferior = gdb.selected_inferior()
    return is_traced_here(inferior.pid, getattr(inferior, "connection_num", None))


@functools.lru_cache(maxsize=64)
def is_traced_here(pid: int, _connection: Optional[int]) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        return b"\nTracerPid:\t%d\n" % os.getpid() in status.read()
    return False


def has_target(name: str) -> bool:
    """Python's own object for a connection makes gdb 13 crash if a script exits."""
    return f"- {name} (" in execute("maint print target-stack")


def after_command(name: str, action: Callable[[], None]) -> None:
    """Only a command in gdb's own language can be a hook. One that the user has defined is kept."""
    AFTER_COMMANDS[name] = action
    if f"hookpost-{name}" not in execute("complete hookpost-"):
        execute(f"define hookpost-{name}\npython gdb.jitscope_after[{name!r}]()\nend")


def has_core_open() -> bool:
    """Unlike `has_target`, this is safe while a process is half started or attached."""
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            header = os.pread(int(name), 18, 0) if os.path.isfile(f"/proc/self/fd/{name}") else b""
            if header.startswith(b"\x7fELF") and header[16:] == ET_CORE:
                return True
    return False


class Cores:
    """Gives each core that is opened the symbols of the code that has no entries."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.files: Dict[int, str] = {}

    def thread_added(self, event: Any) -> None:
        """The first is a sign of a new core or process."""
        inferior = gdb.selected_inferior()
        if event.inferior_thread.num != 1 or event.inferior_thread.inferior != inferior:
            return
        earlier = self.files.pop(inferior.num, None)
        if earlier and any(it.username == earlier for it in inferior.progspace.objfiles()):
            execute(f"with confirm off -- remove-symbol-file {earlier}")
        is_core = has_core_open() and has_target("core")
        found = re.search(r"core dump file:\s+`(.*)',\s", execute("info target")) if is_core else None
        if found:
            core = found[1].replace("/proc/self/", f"/proc/{os.getpid()}/")
            path = self.server.question(core={"core": core, "program": inferior.progspace.filename})
            if path:
                execute(f"with confirm off -- add-symbol-file {path}")
                self.files[inferior.num] = path


def has_reader() -> bool:
    """gdb tells only by refusing to load a second one."""
    try:
        execute(f"jit-reader-load {os.devnull}")
    except gdb.error as error:
        return "already loaded" in str(error)
    return False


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
        self.unwinder = TrueFrames(shim) if shim else None
        self.breakpoints = Breakpoints()
        self.signals = OwnSignals()
        self.monitor: Optional[Monitor] = None
        self.is_running = False
        self.takes_commands = False
        # The watchpoints that are off only until a call from gdb ends.
        self.suspended: List[int] = []
        self.failure: Optional[str] = None
        self.began_without_reader = shim is not None and not has_reader()
        self.library = Library(library)
        self.is_library_posted = False
        # All that gdb calls for a new object file, and how many those were when last told.
        self.hooks: List[Any] = []
        self.hooks_told = 0

    def listen(self) -> None:
        after_command("handle", self.signals.note_handle)
        native: Dict[str, Handler] = {}
        if self.shim:
            after_command("generate-core-file", lambda: self.server.question(dumped=gdb.selected_inferior().pid))
            native["new_thread"] = Cores(self.server).thread_added
        handlers: Dict[str, Handler] = {
            **native,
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
        except Exception as error:  # noqa: BLE001
            self.failure = f"jitscope's script has failed: {error!r}"
            self.server.tell(False, breakpoints={"unsure": self.failure})

    def breakpoint_created(self, breakpoint: gdb.Breakpoint) -> None:
        self.breakpoints.note(breakpoint)
        self.commanded()

    def breakpoint_modified(self, breakpoint: gdb.Breakpoint) -> None:
        """Its location is never changed, only what that comes to."""
        if self.breakpoints.note(breakpoint):
            self.server.tell(False, addresses=self.breakpoints.addresses(), conditional=self.breakpoints.conditional())

    def breakpoint_deleted(self, breakpoint: gdb.Breakpoint) -> None:
        self.breakpoints.known.pop(breakpoint.number, None)
        self.tell()

    def resuming(self, event: Any) -> None:
        self.calling(event)
        self.is_running = True

    def calling(self, event: Any) -> None:
        while self.suspended and isinstance(event, gdb.InferiorCallPostEvent):
            self.enable(self.suspended.pop())
        self.breakpoints.find_unseen()
        if self.unwinder:
            self.unwinder.use(self.breakpoints.watches_frame())
        self.takes_commands |= bool(gdb.parameter("mi-async")) or "gdb.dap" in sys.modules
        self.commanded()

    def commanded(self) -> None:
        """The command may keep pointers to the frames of the selected thread."""
        self.tell()
        # While a remote target attaches, asking for its thread can crash gdb.
        thread = gdb.selected_thread() if is_native() else None
        if self.shim and thread is not None:
            self.shim.selected(thread.ptid[1])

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
                number, was_enabled = watchpoint.number, watchpoint.enabled
                if not was_enabled and self.breakpoints.known[number].is_enabled:
                    self.suspended.append(number)
                self.enable(number)
                if not was_enabled:
                    watchpoint.enabled = False

    def enable(self, watchpoint: int) -> None:
        if watchpoint in self.breakpoints.known:
            execute(f"with language {self.breakpoints.languages.get(watchpoint, 'auto')} -- enable {watchpoint}")

    def object_file_loaded(self, event: Any) -> None:
        if self.shim:
            insert_again(set(iter(self.shim.next_overwritten, 0)))
            # gdb's own command cannot be had back, so it stays for as long as it can.
            if not self.monitor and event and is_native() and "<in-memory" in event.new_objfile.username:
                self.monitor = Monitor(self.server)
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

    def needs_true_stops(self) -> bool:
        """The shim shields the watchpoints of one inferior from synthetic stops."""
        if not self.breakpoints.has_watchpoint():
            return False
        return not self.shim or sum(inferior.pid != 0 for inferior in gdb.inferiors()) > 1

    def doubt(self) -> Optional[str]:
        """Why gdb must read each entry as soon as it is made, if it must."""
        hooks = [it for it in self.hooks if it is not self.own_hook]
        if any(not str(getattr(it, "__module__", "")).startswith("gdb.dap") for it in hooks):
            return "a script acts on each new object file"
        if gdb.parameter("non-stop"):
            return "gdb is in non-stop mode"
        if gdb.parameter("basenames-may-differ") or gdb.parameter("case-sensitive") == "off":
            return "gdb matches names loosely"
        if self.breakpoints.watches_frame() or self.needs_true_stops():
            return "gdb would lose a watchpoint"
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
            conditional=self.breakpoints.conditional(),
            own_signals=EVERY_SIGNAL if self.breakpoints.catches_signals() else self.signals.handled,
            libraries=list(self.library.outcomes.items()),
            state={
                "takes_commands": self.takes_commands,
                "needs_true_stops": self.needs_true_stops(),
                "holds_symbols": self.breakpoints.has_watchpoint() and not (self.shim and CAN_LET_GO),
                "began_without_reader": self.began_without_reader,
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
