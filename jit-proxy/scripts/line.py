"""The debugger's end of the line to the debug server. It is loaded in front of either script."""

import json
import os
import select
import signal
import socket
import threading
from typing import Any, Callable, Dict, Iterator, Optional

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

    def messages(self, timeout: Optional[float] = None) -> Iterator[Message]:
        """Gives an empty message after `timeout` seconds of silence. Shows warnings itself."""
        unread = b""
        while True:
            if timeout and not select.select([self.connection], [], [], timeout)[0]:
                yield {}
                continue
            try:
                block = self.connection.recv(4096)
            except OSError:
                return
            if not block:
                return
            *lines, unread = (unread + block).split(b"\n")
            for message in map(json.loads, lines):
                if "warn" in message:
                    os.write(2, "warning: {}\n".format(message["warn"]).encode())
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

