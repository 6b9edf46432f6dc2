"""Runs inside lldb, and tells the debug server what lldb's packets leave out.

`continue` holds the target's lock for as long as the program runs, so only calls that do not take
it are made here.
"""

import json
import os
import re
import signal
import socket
import tempfile
import threading
from typing import Any, Callable, Dict, Iterator, List

import lldb

Message = Dict[str, Any]


class Line:
    """One message of JSON to a line, in both directions."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.sending = threading.Lock()

    def send(self, **message: Any) -> None:
        with self.sending:
            try:
                self.connection.sendall(json.dumps(message).encode() + b"\n", socket.MSG_NOSIGNAL)
            except OSError:
                pass  # The server has gone, and the debugger will say so.

    def messages(self) -> Iterator[Message]:
        """Shows the lines for the user itself."""
        unread = b""
        while True:
            try:
                block = self.connection.recv(4096)
            except OSError:
                return
            if not block:
                return
            *lines, unread = (unread + block).split(b"\n")
            for message in map(json.loads, lines):
                if "say" in message:
                    os.write(2, message["say"].encode() + b"\n")
                yield message


def take_listener(descriptor: int, *others: int) -> socket.socket:
    """Keeps what jitscope has handed down from the programs that the debugger starts."""
    for inherited in (descriptor, *others):
        os.set_inheritable(inherited, False)
    return socket.socket(fileno=descriptor)


def in_background(work: Callable[[], None]) -> None:
    """Starts a thread that takes none of the debugger's signals."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, range(1, 32))
    try:
        threading.Thread(target=work, name="jitscope", daemon=True).start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def describe(breakpoint: lldb.SBBreakpoint, state: Message) -> None:
    """Adds to `state` where a breakpoint could be."""
    text = lldb.SBStream()
    if breakpoint.SerializeToStructuredData().GetAsJSON(text).Fail():
        raise ValueError("it cannot be serialized")
    description = json.loads(text.GetData())["Breakpoint"]
    kind, options = (description["BKPTResolver"][key] for key in ("Type", "Options"))
    own = description["BKPTOptions"]
    if own.get("ConditionText") or own.get("ThreadSpec") or "BKPTCMDData" in own:
        state["conditional"].append(breakpoint.GetID())
    files = description.get("SearchFilter", {}).get("Options", {}).get("CUList")
    if "SymbolNames" in options:
        state["functions"] += options["SymbolNames"]
    elif kind == "SymbolName":
        state["patterns"].append(options["Regex"])
    elif kind == "FileAndLine":
        state["lines"].append([options["FileName"], options["LineNumber"]])
    elif kind == "SourceRegex" and files:
        state["lines"] += [[file, 0] for file in files]
    elif kind == "Address":
        state["modules"].append(os.path.basename(options.get("ModuleName", "")))
    elif own.get("EnabledState", True):
        raise ValueError("it could be anywhere")


def own_signals(debugger: lldb.SBDebugger) -> int:
    """Those that the user has given to `process handle`, as a mask."""
    result = lldb.SBCommandReturnObject()
    # It lists only those that are named.
    asked = "SIGSEGV SIGBUS SIGFPE SIGILL SIGUSR1 SIGUSR2 SIGPWR SIGRTMIN"
    debugger.GetCommandInterpreter().HandleCommand(f"process handle --target {asked}", result)
    names = re.findall(r"(?m)^SIG(\w+)", result.GetOutput() or "")
    numbers = {int(getattr(signal, "SIG" + name, 0)) for name in names}
    return sum(1 << (number - 1) for number in numbers if number)


def addresses(target: lldb.SBTarget) -> Iterator[List[int]]:
    """The first of each breakpoint that may be waiting for code, if it has any. This takes the lock."""
    for breakpoint in map(target.GetBreakpointAtIndex, range(target.GetNumBreakpoints())):
        if breakpoint.IsEnabled():
            first = breakpoint.GetLocationAtIndex(0).GetLoadAddress()
            yield [first] * (first != lldb.LLDB_INVALID_ADDRESS)


class Lldb:
    """Serves one server. lldb starts a new one for each process."""

    def __init__(self, debugger: lldb.SBDebugger, line: Line) -> None:
        self.debugger = debugger
        self.line = line
        self.telling = threading.Lock()
        self.is_open = True
        self.has_told = threading.Event()
        # An event is queued as a breakpoint changes. A thread may be slow to act on one that it has
        # taken, so the thread that answers questions has a queue of its own.
        self.for_answers = lldb.SBListener("jitscope.answers")
        self.for_news = lldb.SBListener("jitscope.news")
        self.event = lldb.SBEvent()
        self.modules: Dict[str, lldb.SBModule] = {}
        self.retained: List[lldb.SBModule] = []
        self.subscribed = -1
        self.told: Message = {}
        self.catch_up()
        in_background(self.answer)
        in_background(self.report_changes)
        in_background(self.report_addresses)

    def targets(self) -> List[lldb.SBTarget]:
        return [self.debugger.GetTargetAtIndex(it) for it in range(self.debugger.GetNumTargets())]

    def catch_up(self) -> None:
        has_changed = self.debugger.GetNumTargets() != self.subscribed
        if has_changed:
            self.subscribed = self.debugger.GetNumTargets()
            for target in self.targets():
                for listener in (self.for_answers, self.for_news):
                    changes = lldb.SBTarget.eBroadcastBitBreakpointChanged
                    target.GetBroadcaster().AddListener(listener, changes)
        while self.for_answers.GetNextEvent(self.event):
            has_changed = True
        if has_changed:
            self.tell()

    def tell(self) -> None:
        with self.telling:
            state: Message = {"functions": [], "lines": [], "patterns": [], "modules": [], "conditional": []}
            for target in self.targets():
                for breakpoint in map(target.GetBreakpointAtIndex, range(target.GetNumBreakpoints())):
                    try:
                        describe(breakpoint, state)
                    except (KeyError, TypeError, ValueError):
                        state["unsure"] = f"breakpoint {breakpoint.GetID()} could be in any of them"
            conditional = bool(state.pop("conditional") or "unsure" in state)
            self.line.send(breakpoints=state, conditional=conditional, state={"must_be_asked": True})
            # Until it is known where they are, they may all be pending.
            if state != self.told:
                self.line.send(addresses=[[]] * any(state.values()))
            self.told = state
            self.has_told.set()

    def report_addresses(self) -> None:
        while self.is_open:
            if self.has_told.wait(1):
                self.has_told.clear()
                self.line.send(addresses=[it for target in self.targets() for it in addresses(target)])

    def report_changes(self) -> None:
        event = lldb.SBEvent()
        while self.is_open:
            if self.for_news.WaitForEvent(1, event):
                while self.for_news.GetNextEvent(event):
                    pass
                self.tell()

    def answer(self) -> None:
        for message in self.line.messages():
            question = message.get("ask")
            if question == "breakpoints":
                self.catch_up()
            elif question == "signals":
                self.line.send(own_signals=own_signals(self.debugger))
            elif question == "ready":
                # This waits for the lock on the modules, which a command may be holding.
                for target in self.targets():
                    target.GetNumModules()
            elif question == "load":
                try:
                    self.load(message["pid"], message["name"], message["path"])
                except OSError as error:
                    os.write(2, f"warning: new JIT code cannot be shown: {error}\n".encode())
            elif question == "unload":
                for target in self.targets():
                    target.RemoveModule(self.find(target, message["name"]))
                self.modules.pop(message["name"], None)
            elif question == "retain":
                watching = [it for it in self.targets() if it.GetNumWatchpoints()]
                self.retained = self.retained if watching else []
                self.retained += [self.find(target, message["name"]) for target in watching]
            if question:
                self.line.send(answers=message["id"])
        self.is_open = False

    def find(self, target: lldb.SBTarget, name: str) -> lldb.SBModule:
        return self.modules.get(name, target.FindModule(lldb.SBFileSpec(name, False)))

    def load(self, pid: int, name: str, path: str) -> None:
        target = self.debugger.FindTargetWithProcessID(pid)
        # A module takes its name from its file.
        with tempfile.TemporaryDirectory(prefix="jitscope-") as folder:
            link = os.path.join(folder, name)
            os.symlink(path, link)
            self.modules[name] = target.AddModule(link, None, None)
            target.SetModuleLoadAddress(self.modules[name], 0)


def start(listener: int, others: List[int]) -> None:
    debugger = lldb.SBDebugger.FindDebuggerWithID(lldb.debugger.GetID())
    servers = take_listener(listener, *others)

    def accept() -> None:
        while True:
            Lldb(debugger, Line(servers.accept()[0]))

    in_background(accept)

