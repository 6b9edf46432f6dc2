"""Runs inside gdb, which disables for good a breakpoint whose JIT code has gone with its process."""

from typing import Any, List

import gdb

jitscope_resting: List[gdb.Breakpoint] = []


def jitscope_rest(_event: Any = None) -> None:
    for breakpoint in gdb.breakpoints():
        if breakpoint.enabled:
            jitscope_resting.append(breakpoint)
            breakpoint.enabled = False


def jitscope_wake() -> None:
    while jitscope_resting:
        breakpoint = jitscope_resting.pop()
        if breakpoint.is_valid():
            breakpoint.enabled = True


gdb.events.exited.connect(jitscope_rest)
gdb.events.before_prompt.connect(jitscope_wake)
