"""What gdb's breakpoints are. It is loaded in front of `in_gdb.py`."""

import re
from typing import Dict, List, NamedTuple, Set

import gdb

# gdb finds its C++ catchpoints by these names.
CATCHPOINT_FUNCTIONS = ["__cxa_throw", "__cxa_rethrow", "__cxa_begin_catch"]
CODE_BREAKPOINTS = [gdb.BP_BREAKPOINT, getattr(gdb, "BP_HARDWARE_BREAKPOINT", None)]
CATCHPOINT = getattr(gdb, "BP_CATCHPOINT", None)
HARDWARE_WATCHPOINTS = [gdb.BP_HARDWARE_WATCHPOINT, gdb.BP_READ_WATCHPOINT, gdb.BP_ACCESS_WATCHPOINT]
WATCHPOINTS = [gdb.BP_WATCHPOINT, *HARDWARE_WATCHPOINTS]
# Whether gdb says when it frees an object file, as 13 and later do.
CAN_LET_GO = hasattr(gdb.events, "free_objfile")


def execute(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def listing(command: str) -> str:
    """Listing breakpoints sets `$_`, which is the user's."""
    before = gdb.convenience_variable("_")
    try:
        return execute(command)
    finally:
        gdb.set_convenience_variable("_", before)


class Known(NamedTuple):
    hits: int
    kind: int
    locations: List[str]
    addresses: List[int]
    is_enabled: bool
    is_conditional: bool


def describe(breakpoint: gdb.Breakpoint) -> Known:
    try:
        locations = [breakpoint.location] if breakpoint.location else []
    except UnicodeError:
        locations = [""]
    addresses = [place.address for place in getattr(breakpoint, "locations", []) if place.address]
    try:
        is_conditional = bool(breakpoint.condition or breakpoint.thread or hasattr(breakpoint, "stop"))
    except UnicodeError:
        is_conditional = True
    if breakpoint.type == CATCHPOINT:
        locations = CATCHPOINT_FUNCTIONS
    return Known(breakpoint.hit_count, breakpoint.type, locations, addresses, breakpoint.enabled, is_conditional)


class Breakpoints:
    """All of them. Python hears nothing of a dprintf, or of a breakpoint on an indirect function."""

    def __init__(self) -> None:
        self.known = {it.number: describe(it) for it in gdb.breakpoints()}
        self.seen: Set[int] = set(self.known)
        self.all_seen = 0
        self.languages: Dict[int, str] = {}
        self.hidden: Dict[int, List[str]] = {}
        # Listing all breakpoints can crash gdb while it follows a fork, so these are found as they are made.
        self.scopes: Set[str] = set()
        self.local_watchpoints: Set[int] = set()
        self.signal_catchpoints: Set[int] = set()

    def note(self, breakpoint: gdb.Breakpoint) -> bool:
        """Says whether it has changed by more than a hit."""
        before = self.known.get(breakpoint.number)
        if before and before.hits + 1 == breakpoint.hit_count:
            self.known[breakpoint.number] = before._replace(hits=before.hits + 1)
            return False
        self.known[breakpoint.number] = describe(breakpoint)
        self.seen.add(breakpoint.number)
        if not before:
            self.classify(breakpoint.number, breakpoint.type)
        return True

    def classify(self, number: int, kind: int) -> None:
        if kind in HARDWARE_WATCHPOINTS and CAN_LET_GO:
            self.languages[number] = gdb.current_language()  # type: ignore[attr-defined]
        if kind in WATCHPOINTS:
            scopes = set(re.findall(r"(?m)^(\S+) +watchpoint scope", listing("maint info breakpoints")))
            if scopes - self.scopes:
                self.local_watchpoints.add(number)
            self.scopes = scopes
        elif kind == CATCHPOINT and re.search("signal|SIG", listing(f"info breakpoints {number}")):
            self.signal_catchpoints.add(number)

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

    def addresses(self) -> List[List[int]]:
        """A disabled breakpoint that has none is left out, since it is waiting for no code."""
        code = [known for known in self.known.values() if known.kind in CODE_BREAKPOINTS]
        return [known.addresses for known in code if known.addresses or known.is_enabled]

    def conditional(self) -> List[int]:
        """The addresses at which gdb may stop for one thread and not for another."""
        return [address for known in self.known.values() if known.is_conditional for address in known.addresses]

    def catches_signals(self) -> bool:
        return any(self.known[it].is_enabled for it in self.signal_catchpoints & self.known.keys())

    def watches_frame(self) -> bool:
        return not self.local_watchpoints.isdisjoint(self.known)

    def has_watchpoint(self) -> bool:
        return any(known.kind in WATCHPOINTS for known in self.known.values())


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
