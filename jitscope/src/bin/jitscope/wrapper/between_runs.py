"""Runs inside gdb, which disables for good a breakpoint whose JIT code has gone with its process."""

from typing import Any, List

import gdb

jitscope_disabled: List[gdb.Breakpoint] = []


def jitscope_disable(_event: Any = None) -> None:
    for breakpoint in gdb.breakpoints():
        if breakpoint.enabled:
            jitscope_disabled.append(breakpoint)
            breakpoint.enabled = False


def jitscope_enable(_event: Any = None) -> None:
    while jitscope_disabled:
        breakpoint = jitscope_disabled.pop()
        if breakpoint.is_valid():
            breakpoint.enabled = True


gdb.events.exited.connect(jitscope_disable)
gdb.events.before_prompt.connect(jitscope_enable)
