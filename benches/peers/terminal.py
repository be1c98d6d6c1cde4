"""Runs a program on a pseudo-terminal and reads its screen as a person would."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable
from pathlib import Path

import psutil
import pyte

# What a plain xterm answers; without replies some programs wait for a time-out at start.
ANSWERS = {
    rb"\x1b\[0?c": b"\x1b[?62;22c",
    rb"\x1b\[6n": b"\x1b[1;1R",
    rb"\x1b\]10;\?": b"\x1b]10;rgb:dddd/dddd/dddd\x1b\\",
    rb"\x1b\]11;\?": b"\x1b]11;rgb:1111/1111/1111\x1b\\",
}
QUERY = re.compile(b"|".join(b"(%s)" % pattern for pattern in ANSWERS))
UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[[<>=][0-9;]*[a-zA-Z]|\x1b\[\?[0-9;]*(?:\$p|[unm])|\x1b[P_][^\x1b]*\x1b\\")


class Terminal:
    def __init__(self, argv: list[str], env: dict[str, str], cwd: Path, columns: int = 160, rows: int = 45) -> None:
        self.screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        self.raw = bytearray()
        self._fed = 0
        self.fd, child = os.openpty()
        self.resize(columns, rows)
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv], env=env, cwd=cwd, stdin=child, stdout=child, stderr=child
        )
        os.close(child)

    def resize(self, columns: int, rows: int) -> None:
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def send(self, keys: str) -> None:
        os.write(self.fd, keys.encode())

    def read(self, timeout: float) -> None:
        if not select.select([self.fd], [], [], timeout)[0]:
            return
        try:
            data = os.read(self.fd, 1 << 20)
        except OSError:  # the program has exited
            return time.sleep(timeout)
        self.raw += data
        for query in QUERY.finditer(data):
            os.write(self.fd, list(ANSWERS.values())[(query.lastindex or 1) - 1])

    def until(self, done: Callable[[], object], timeout: float = 20, poll: float = 0.005) -> bool:
        deadline = time.perf_counter() + timeout
        while not done():
            if time.perf_counter() > deadline:
                return False
            self.read(poll)
        return True

    def idle(self, seconds: float) -> None:
        self.until(lambda: False, seconds, 0.02)

    def text(self) -> str:
        self._stream.feed(UNKNOWN_TO_PYTE.sub(b"", bytes(self.raw[self._fed :])))
        self._fed = len(self.raw)
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        return "\n".join("".join(row[x].data for x in range(self.screen.columns)).rstrip() for row in rows)

    def shows(self, text: str, timeout: float = 20) -> bool:
        return self.until(lambda: text in self.text(), timeout, 0.02)

    def submit(self, prompt: str) -> None:
        self.send(prompt)
        self.idle(0.6)  # an Enter that follows at once would be taken for part of a paste
        self.send("\r")

    def close(self) -> None:
        stop(self.process.pid)
        self.process.wait()
        os.close(self.fd)


def family(pid: int) -> list[psutil.Process]:
    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []


def stop(pid: int) -> None:
    for process in family(pid):
        with contextlib.suppress(psutil.Error):
            process.kill()


def _total(pid: int, measure: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for process in family(pid):
        with contextlib.suppress(psutil.Error, OSError):
            total += measure(process)
    return total


def memory_mib(pid: int) -> float:
    """Proportional set size of a process and its descendants."""
    return _total(pid, lambda p: p.memory_full_info().pss) / 2**20


def cpu_seconds(pid: int) -> float:
    return _total(pid, lambda p: sum(p.cpu_times()[:2]))
