#!/usr/bin/env python3
"""Prints the functions that triptych runs until it is idle, for build.rs. Needs valgrind, nm and symbols."""

from __future__ import annotations

import os
import re
import signal
import subprocess
from contextlib import closing

from agents import loopback_only
from bench import DONE, ready, stage
from terminal import Terminal

from model import Reply


def pattern(symbol: str) -> str:
    """Without the parts that differ from build to build: a hash, or a number that tells namesakes apart."""
    name = re.sub(r"17h[0-9a-f]{16}E.*|\.(llvm\.)?\d+$", "", symbol)
    return name + "17h*" if name.startswith("_ZN") else re.sub(r"Cs[0-9a-zA-Z]{9,12}_", "Cs*_", name) + "*"


def main() -> None:
    loopback_only()
    with stage("ours", lambda *_: Reply(DONE)) as (pit, launch, _):
        trace = pit.home / "trace"
        flags = ["-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no", f"--callgrind-out-file={trace}"]
        with closing(Terminal(["valgrind", *flags, *launch.tui], launch.env, pit.project)) as terminal:
            ready(terminal)
            terminal.idle(4)
            os.kill(terminal.process.pid, signal.SIGTERM)
            assert terminal.until(lambda: terminal.process.poll() is not None, 30), "it did not end"
        ran = set(re.findall(r"^fn=([\w.$]+)", trace.read_text(), re.MULTILINE))
    own = subprocess.check_output(["nm", "--defined-only", "--format=just-symbols", launch.tui[0]], text=True)
    symbols = ran.intersection(own.split())
    assert len(symbols) > 100, "the binary has no symbols"
    print(*sorted({pattern(symbol) for symbol in symbols}), sep="\n")


if __name__ == "__main__":
    main()
