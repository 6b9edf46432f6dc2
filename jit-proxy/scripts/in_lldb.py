"""Runs inside lldb, and tells the debug server what lldb's packets leave out.

`continue` holds the target's lock for as long as the program runs, so only calls that do not take
it are made here.
"""

import json
import os
import tempfile
import threading
from typing import TYPE_CHECKING, Dict, List

import lldb

if TYPE_CHECKING:
    from line import Line, Message, in_background, take_listener


def describe(breakpoint: lldb.SBBreakpoint, state: "Message") -> None:
    """Adds to `state` where a breakpoint could be."""
    text = lldb.SBStream()
    if breakpoint.SerializeToStructuredData().GetAsJSON(text).Fail():
        state["unsure"] = True
        return
    description = json.loads(text.GetData())["Breakpoint"]
    kind, options = (description["BKPTResolver"][key] for key in ("Type", "Options"))
    if "SymbolNames" in options:
        state["functions"] += options["SymbolNames"]
    elif kind == "FileAndLine":
        state["files"].append(options["FileName"])
    elif kind != "Address" and description["BKPTOptions"].get("EnabledState", True):
        state["unsure"] = True


class Lldb:
    """Serves one server. lldb starts a new one for each process."""

    def __init__(self, debugger: lldb.SBDebugger, line: "Line") -> None:
        self.debugger = debugger
        self.line = line
        self.telling = threading.Lock()
        self.is_open = True
        # An event is queued as a breakpoint changes. A thread may be slow to act on one that it has
        # taken, so the thread that answers questions has a queue of its own.
        self.for_answers = lldb.SBListener("jitscope.answers")
        self.for_news = lldb.SBListener("jitscope.news")
        self.event = lldb.SBEvent()
        self.modules: Dict[str, lldb.SBModule] = {}
        self.subscribed = -1
        self.catch_up()
        in_background(self.answer)
        in_background(self.report_changes)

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
            state: Message = {"functions": [], "files": [], "must_be_asked": True}
            for target in self.targets():
                for index in range(target.GetNumBreakpoints()):
                    try:
                        describe(target.GetBreakpointAtIndex(index), state)
                    except (KeyError, TypeError, ValueError):
                        state["unsure"] = True
            self.line.send(breakpoints=state)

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
                    target.RemoveModule(self.modules.get(message["name"], lldb.SBModule()))
                self.modules.pop(message["name"], None)
            if question:
                self.line.send(answers=message["id"])
        self.is_open = False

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

