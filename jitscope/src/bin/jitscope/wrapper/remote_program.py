"""Runs inside gdb, which tells a server what to run only if the user names the program twice."""

from typing import Any

import gdb


def jitscope_name_program(event: Any) -> None:
    loaded = event.new_objfile
    if loaded.filename == loaded.progspace.filename and gdb.selected_inferior().pid == 0:
        gdb.execute(f"set remote exec-file {loaded.filename}")


gdb.events.new_objfile.connect(jitscope_name_program)
