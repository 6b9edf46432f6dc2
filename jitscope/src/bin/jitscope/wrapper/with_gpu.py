"""Runs inside gdb under `--gpu`, so that being a server's client asks nothing more of the user."""

import re
from typing import Any, Set

import gdb


def name_program(event: Any) -> None:
    """gdb tells a server what to run only if the user names the program twice."""
    loaded = event.new_objfile
    is_program = loaded.filename == loaded.progspace.filename and gdb.selected_inferior().pid == 0
    if is_program and "\n" not in loaded.filename:
        gdb.execute(f"set remote exec-file {loaded.filename}")


def tell_mode() -> None:
    """gdb tells a server its mode only as it connects, which was before the user could choose."""
    gdb.execute(f"maint packet QNonStop:{int(bool(gdb.parameter('non-stop')))}", to_string=True)


def can_be_set(breakpoint: gdb.Breakpoint) -> bool:
    """No command may run to find out, since one that fails ends gdb's wait for the program."""
    without_option = re.sub(r"^(-\w+ )+", "", breakpoint.location or "")
    try:
        gdb.decode_line(re.sub(r"( -qualified)? -(function|label|line) ", ":", without_option))
    except gdb.error:
        return False
    return True


class Unloaded:
    """The breakpoints whose GPU code has gone.

    gdb sets each breakpoint again for a new process or library, and disables it for good if that fails.
    So these are disabled meanwhile, until their code is back or the user can see them.
    """

    def __init__(self) -> None:
        self.waiting: Set[gdb.Breakpoint] = set()
        self.disabled: Set[gdb.Breakpoint] = set()

    def code_freed(self, event: Any) -> None:
        if "<in-memory" in event.objfile.username:
            placed = [it for it in gdb.breakpoints() if it.type == gdb.BP_BREAKPOINT and not it.pending]
            self.waiting.update(it for it in placed if not can_be_set(it))

    def thread_added(self, event: Any) -> None:
        if event.inferior_thread.num == 1:
            self.before_setting(event)

    def before_setting(self, _event: Any) -> None:
        self.waiting = {it for it in self.waiting if it.is_valid() and not can_be_set(it)}
        self.enable(self.disabled - self.waiting)
        for breakpoint in self.waiting:
            if breakpoint.enabled:
                breakpoint.enabled = False
                self.disabled.add(breakpoint)

    def stopped(self, _event: Any) -> None:
        self.enable(set(self.disabled))

    def enable(self, breakpoints: Set[gdb.Breakpoint]) -> None:
        self.disabled -= breakpoints
        for breakpoint in breakpoints:
            if breakpoint.is_valid():
                breakpoint.enabled = True


gdb.events.new_objfile.connect(name_program)
vars(gdb)["jitscope_tell_mode"] = tell_mode
gdb.execute("define set hookpost-non-stop\npython gdb.jitscope_tell_mode()\nend")
# gdb 12 lacks the event.
if hasattr(gdb.events, "free_objfile"):
    unloaded = Unloaded()
    gdb.events.free_objfile.connect(unloaded.code_freed)
    gdb.events.new_thread.connect(unloaded.thread_added)
    gdb.events.new_objfile.connect(unloaded.before_setting)
    gdb.events.stop.connect(unloaded.stopped)
    gdb.events.exited.connect(unloaded.stopped)
