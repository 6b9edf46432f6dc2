"""Which signals the user has said what to do about. It is loaded in front of `in_gdb.py`."""

import re
import signal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gdb_breakpoints import execute

EVERY_SIGNAL = (1 << 64) - 1


class OwnSignals:
    """gdb does not show what `handle` was given, only what has come of it."""

    def __init__(self) -> None:
        self.table = execute("info signals")
        self.handled = unusual_signals(self.table)

    def note_handle(self) -> None:
        """One that changes nothing, as `handle SIGSEGV stop`, could be about any signal."""
        before, self.table = self.table, execute("info signals")
        self.handled |= EVERY_SIGNAL if self.table == before else unusual_signals(self.table)


def unusual_signals(table: str) -> int:
    """Those that gdb does not both stop for and pass on."""
    names = re.findall(r"(?m)^SIG(\w+) +(?!Yes\tYes\tYes)(?:Yes|No)", table)
    numbers = {int(it) if it.isdigit() else getattr(signal, "SIG" + it, 0) for it in names}
    return sum(1 << (number - 1) for number in numbers if 0 < number <= 64)
