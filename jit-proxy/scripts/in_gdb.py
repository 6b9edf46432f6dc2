"""Runs inside gdb, and tells the debug server what gdb's packets leave out."""

import atexit
import os
import re
import signal
import tempfile
import threading
from typing import TYPE_CHECKING, Any, Dict, List, Optional, Set, Tuple, cast

import gdb

if TYPE_CHECKING:
    from line import Line, Message, in_background, take_listener

# gdb finds its C++ catchpoints by these names.
CATCHPOINT_FUNCTIONS = ["__cxa_throw", "__cxa_rethrow", "__cxa_begin_catch"]


def execute(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def program_space() -> gdb.Progspace:
    space = gdb.current_progspace()
    assert space is not None, "gdb always has one"
    return space


def is_running() -> bool:
    return any(thread.is_running() for inferior in gdb.inferiors() for thread in inferior.threads())


def on(name: str, handler: Any) -> None:
    """Older releases of gdb lack some events."""
    if hasattr(gdb.events, name):
        getattr(gdb.events, name).connect(handler)


class Breakpoints:
    """Tells the server of each change, before the command that made it ends."""

    def __init__(self, gdb_side: "Gdb") -> None:
        self.gdb_side = gdb_side
        self.known: Dict[int, Tuple[List[str], List[int]]] = {}
        self.dprintfs: List[str] = []
        self.last_number = 0
        self.told: Message = {}
        for breakpoint in gdb.breakpoints():
            self.note(breakpoint)
        on("breakpoint_created", self.note)
        on("breakpoint_modified", self.note)
        on("breakpoint_deleted", self.forget)

    def note(self, breakpoint: gdb.Breakpoint) -> None:
        try:
            if breakpoint.type == getattr(gdb, "BP_CATCHPOINT", None):
                locations = CATCHPOINT_FUNCTIONS
            else:
                locations = [breakpoint.location] if breakpoint.location else []
            addresses = [place.address or 0 for place in getattr(breakpoint, "locations", [])]
        except UnicodeError:
            locations, addresses = [""], []
        if self.known.get(breakpoint.number) != (locations, addresses):
            self.known[breakpoint.number] = (locations, addresses)
            self.tell()

    def forget(self, breakpoint: gdb.Breakpoint) -> None:
        self.known.pop(breakpoint.number, None)
        self.tell()

    def catch_up(self, answers: Optional[int] = None) -> None:
        """Python hears nothing of a dprintf, which shows only as a number that it has not seen."""
        last = int(gdb.convenience_variable("bpnum") or 0)
        new: Set[int] = set(range(self.last_number + 1, last + 1))
        self.last_number = last
        if new.difference(self.known):
            with tempfile.TemporaryFile() as saved:
                execute(f"save breakpoints /proc/self/fd/{saved.fileno()}")
                commands = saved.read().decode(errors="replace")
            self.dprintfs = re.findall(r'^dprintf (.*?)[, ]+"', commands, re.MULTILINE)
        self.tell(answers)

    def tell(self, answers: Optional[int] = None) -> None:
        state = {
            "locations": [it for some, _ in self.known.values() for it in some] + self.dprintfs,
            "addresses": [it for _, some in self.known.values() for it in some],
            # In non-stop mode the user can stop a thread and look, with no word of warning.
            "unsure": gdb.parameter("non-stop")
            or gdb.parameter("basenames-may-differ")
            or gdb.parameter("case-sensitive") == "off",
            # There a dprintf can be set while the program runs, with no prompt after it.
            "must_be_asked": bool(gdb.parameter("mi-async")),
        }
        if state != self.told:
            self.told = state
            self.gdb_side.tell(breakpoints=state)
        if answers is not None:
            self.gdb_side.line.send(answers=answers)


class Gdb:
    def __init__(self, line: "Line", address: Optional[str]) -> None:
        self.line = line
        self.address = address
        self.noted = threading.Semaphore(0)
        self.has_keyboard: Optional[bool] = None
        self.settings_before: Dict[str, str] = {}
        self.posted: List[Optional[int]] = []
        self.exit_code: Optional[int] = None
        self.breakpoints = Breakpoints(self)
        self.breakpoints.catch_up()
        in_background(self.answer)
        on("cont", self.resuming)
        on("inferior_call", self.resuming)
        on("before_prompt", self.prompting)
        on("connection_removed", self.disconnected)
        on("gdb_exiting", self.exiting)
        self.connect()

    def tell(self, **message: Any) -> None:
        """While the program runs, the server has to act before gdb goes on."""
        waits = is_running()
        self.line.send(waits=waits, **message)
        if waits:
            self.noted.acquire(timeout=10)

    def connect(self) -> None:
        """Connects to the server, unless the user has chosen another target."""
        if not self.address or self.settings_before:
            return
        if getattr(gdb.selected_inferior(), "connection_num", None) is not None:
            return
        # As it does natively, gdb then takes commands while the program runs.
        self.settings_before = {"maintenance set target-non-stop": "auto"}
        execute("maintenance set target-non-stop on")
        if gdb.parameter("sysroot") == "target:":
            self.settings_before["set sysroot"] = "target:"
            execute("set sysroot /")
        execute("target extended-remote " + self.address)

    def disconnected(self, event: Any) -> None:
        if self.exit_code is None and event.connection.details == self.address:
            # Changing it reloads the libraries of the last run, and gdb is between two targets.
            if any(it.filename != program_space().filename for it in gdb.objfiles()):
                self.settings_before.pop("set sysroot", None)
            for setting, value in self.settings_before.items():
                execute(f"{setting} {value}")
            self.settings_before = {}

    def resuming(self, _event: Any) -> None:
        self.breakpoints.catch_up()
        self.set_keyboard(bool(gdb.parameter("mi-async")))

    def prompting(self) -> None:
        self.breakpoints.catch_up()
        self.set_keyboard(True)
        self.connect()

    def set_keyboard(self, is_ours: bool) -> None:
        if is_ours != self.has_keyboard:
            self.has_keyboard = is_ours
            self.tell(keyboard=is_ours)

    def answer(self) -> None:
        for message in self.line.messages(timeout=0.1):
            question, number = message.get("ask"), message.get("id")
            if message.get("noted"):
                self.noted.release()
            elif question == "launch":
                try:
                    self.line.send(launch=launch_order())
                except (gdb.error, ValueError) as error:
                    os.write(2, f"warning: cannot tell what to run: {error}\n".encode())
                self.line.send(answers=number)
            elif question or (not message and self.breakpoints.told["must_be_asked"]):
                self.post(number)

    def post(self, number: Optional[int]) -> None:
        """Has gdb's own thread look at the breakpoints."""

        def look() -> None:
            self.posted.pop()
            self.breakpoints.catch_up(number)

        if self.exit_code is None and (number is not None or not self.posted):
            self.posted.append(number)
            gdb.post_event(look)

    def exiting(self, event: Any) -> None:
        self.exit_code = event.exit_code

    def end(self, server: Optional[int]) -> None:
        try:
            # A script that calls `sys.exit` gets here with gdb still connected.
            if server and os.waitpid(server, os.WNOHANG)[0] == 0:
                os.kill(server, signal.SIGTERM)
                os.waitpid(server, 0)
        except ChildProcessError:
            pass  # gdb has reaped it among its own.
        # gdb would crash in freeing an event that it has not run, after Python has gone.
        if self.posted and self.exit_code is not None:
            gdb.flush()
            os._exit(self.exit_code)


def launch_order() -> "Message":
    """Reads settings from outside gdb's own thread. That is asleep until the server has launched
    the program, and has no event between taking the arguments of `run` and asking for that."""

    space = program_space()
    # Before gdb 14, Python's view of these is stale, and only commands show them as they are.
    is_exact = hasattr(space, "executable_filename")

    def setting(name: str) -> Optional[str]:
        try:
            if is_exact:
                return str(gdb.parameter(name) or "")
            return execute("show " + name).partition('"')[2].rpartition('"')[0]
        except UnicodeError:
            return None

    def program() -> str:
        """Its links are not resolved: a virtual environment's Python depends on that."""
        if is_exact:
            return space.executable_filename or ""
        titles, row = execute(f"info inferiors {gdb.selected_inferior().num}").split("\n")[:2]
        return row[titles.index("Executable") :].strip()

    order = {
        "program": program(),
        "arguments": setting("args"),
        "wrapper": cast(Optional[str], gdb.parameter("exec-wrapper")),
        "terminal": setting("inferior-tty"),
        "directory": os.path.join(os.getcwd(), os.path.expanduser(setting("cwd") or "")),
    }
    return {name: list(os.fsencode(text)) for name, text in order.items() if text is not None}


def start(listener: int, others: List[int], address: Optional[str], server: Optional[int]) -> None:
    """`address` is where to connect, and `server` the process to wait for at the end."""
    connection, _ = take_listener(listener, *others).accept()
    if server:
        # gdb gives its programs these two, and tells a server only of what has been `set`.
        for name in ("LINES", "COLUMNS"):
            shown = execute("show environment " + name)
            if shown.startswith(name + " = "):
                execute("set environment " + shown.strip())
    atexit.register(Gdb(Line(connection), address).end, server)

