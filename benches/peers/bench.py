#!/usr/bin/env python3
"""Measures terminal agents side by side against one scripted model. Lower is better in every row."""

from __future__ import annotations

import argparse
import json
import random
import statistics
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path

from agents import AGENTS, Launch, Sandpit, loopback_only
from terminal import Terminal, cpu_seconds, memory_mib, stop

from model import Model, Reply, Request

Figures = dict[str, float]
Script = Callable[[Launch, Request], Reply]
DONE = "FINISHED"
MEMORY_CAP_MIB = 4096


@contextmanager
def stage(agent: str, script: Script, files: int = 0) -> Iterator[tuple[Sandpit, Launch, Model]]:
    """An agent whose first-run set-up is already behind it."""
    with Sandpit() as pit, Model(lambda _: Reply(DONE)) as model:
        for n in range(files):
            pit.write(f"project/pkg{n % 40}/mod{n % 997}/file{n}.rs", f"pub fn item_{n}() -> u32 {{ {n} }}\n" * 30)
        if files:
            pit.shell("git add . && git -c gc.auto=0 commit -qm files")
        launch = AGENTS[agent](pit, model.url)
        run(pit, launch)
        model.requests.clear()
        model.script = lambda request: script(launch, request)
        yield pit, launch, model


def start(pit: Sandpit, launch: Launch) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    argv = ["timeout", "120", *launch.headless, "go"]
    return subprocess.Popen(argv, env=launch.env, cwd=pit.project, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet)


def run(pit: Sandpit, launch: Launch) -> None:
    assert DONE.encode() in start(pit, launch).communicate()[0], "the headless run did not finish"


def ready(terminal: Terminal) -> float:
    """Seconds from launch until a typed character is drawn."""
    assert terminal.until(lambda: not termios.tcgetattr(terminal.fd)[3] & termios.ECHO, 30, 0.0005), "no raw mode"
    for _ in range(200):
        terminal.send("ж")
        if terminal.until(lambda: "ж".encode() in terminal.raw, 0.1, 0.0005):
            return time.perf_counter() - terminal.started
    raise AssertionError("typing never appeared")


def startup(agent: str) -> Figures:
    with stage(agent, lambda *_: Reply(DONE)) as (pit, launch, model):
        began = time.perf_counter()
        run(pit, launch)
        figures = {"one-shot run, ms": (time.perf_counter() - began) * 1e3}
        figures["first request, KB"] = model.requests[0].size / 1e3
        with closing(Terminal(launch.tui, launch.env, pit.project)) as terminal:
            ready(terminal)
        with closing(Terminal(launch.tui, launch.env, pit.project)) as terminal:
            figures["start to typing, ms"] = ready(terminal) * 1e3
            terminal.idle(3)
            figures["idle memory, MiB"] = memory_mib(terminal.process.pid)
        return figures


def _steps(agent: str, count: int, command: str, files: int) -> float:
    """Median time from the end of one model response to the next request; the model takes 100 ms to answer."""

    def script(launch: Launch, request: Request) -> Reply:
        n = len(request.results)
        return Reply(DONE) if n >= count else Reply(calls=[launch.shell(command.format(n=n))], delay=0.1)

    with stage(agent, script, files) as (pit, launch, model):
        run(pit, launch)
        assert f"step{count - 1}" in model.requests[-1].results[-1], "the command did not run"
        return statistics.median(b.arrived - a.answered for a, b in pairwise(model.requests)) * 1e3


def steps(agent: str) -> Figures:
    return {"shell step, ms": _steps(agent, 40, "echo step{n}", 0)}


def big_repo(agent: str) -> Figures:
    return {"writing step in 20,000 files, ms": _steps(agent, 20, "echo step{n} | tee out{n}.txt", 20_000)}


def markdown(size: int) -> str:
    dice = random.Random(7)
    words = [
        "the",
        "parser",
        "reads",
        "`tokens`",
        "and",
        "**builds**",
        "a",
        "tree",
        "while",
        "each",
        "*node*",
        "keeps",
        "its",
        "span",
        "解析器",
        "résumé",
    ]
    parts: list[str] = []
    while sum(map(len, parts)) < size:
        n = len(parts)
        prose = " ".join(dice.choices(words, k=70))
        code = "".join(f"fn step_{n}_{i}(x: u32) -> u32 {{ x * {i} + 1 }} // note\n" for i in range(12))
        parts.append(
            f"## Part {n}\n\n{prose}\n\n- first\n- second\n\n```rust\n{code}```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n"
        )
    return "".join(parts)


def stream(agent: str) -> Figures:
    """60 KB of markdown in about five seconds, while someone types."""
    reply = Reply(markdown(60_000) + DONE, chunk=30, pause=0.0025)
    with (
        stage(agent, lambda *_: reply) as (pit, launch, model),
        closing(Terminal(launch.tui, launch.env, pit.project)) as terminal,
    ):
        ready(terminal)
        terminal.idle(3)
        terminal.submit("go")
        assert terminal.until(lambda: model.requests), "nothing was sent"
        before = cpu_seconds(terminal.process.pid)
        delays = []
        for key in "αβγδεζηθικλμνξοπρστυφχψω":
            terminal.idle(0.137)
            began, offset = time.perf_counter(), len(terminal.raw)
            terminal.send(key)
            terminal.until(lambda: key.encode() in terminal.raw[offset:], 5, 0.0005)  # noqa: B023
            delays.append(time.perf_counter() - began)
        terminal.until(lambda: model.requests[0].answered, 60)
        assert terminal.shows(DONE, 60), "the end of the answer never appeared"
        return {
            "CPU for a 60 KB answer, ms": (cpu_seconds(terminal.process.pid) - before) * 1e3,
            "key to screen while streaming, p90 ms": statistics.quantiles(delays, n=10)[-1] * 1e3,
        }


def flood(agent: str) -> Figures:
    command = "yes 'a line of build output, forty-eight bytes long' | head -c 200000000; echo last-line"

    def script(launch: Launch, request: Request) -> Reply:
        return Reply(DONE) if request.results else Reply(calls=[launch.shell(command)])

    with stage(agent, script) as (pit, launch, model):
        process, peak = start(pit, launch), 0.0
        while process.poll() is None:
            peak = max(peak, memory_mib(process.pid))
            if peak > MEMORY_CAP_MIB:
                stop(process.pid)
            time.sleep(0.02)
        assert peak <= MEMORY_CAP_MIB, f"it passed {MEMORY_CAP_MIB} MiB"
        assert len(model.requests) == 2, "it did not survive the output"
        began = time.perf_counter()
        pit.shell(f"({command}) > ../output")
        return {
            "200 MB of output, peak MiB": peak,
            "200 MB of output, ms": (model.requests[1].arrived - model.requests[0].answered) * 1e3,
            "the shell writing that to a file, ms": (time.perf_counter() - began) * 1e3,
        }


WORKLOADS = {workload.__name__: workload for workload in (startup, steps, big_repo, stream, flood)}


def measure(agents: list[str], workloads: list[str], runs: int) -> dict[str, Figures]:
    samples: dict[str, dict[str, list[float]]] = {}
    for workload in workloads:
        for _ in range(runs):
            for agent in agents:  # interleaved, so that drift hits all alike
                try:
                    for row, value in WORKLOADS[workload](agent).items():
                        samples.setdefault(row, {}).setdefault(agent, []).append(value)
                except AssertionError as failure:
                    print(f"{agent} failed {workload}: {failure}", file=sys.stderr)
    return {row: {agent: statistics.median(v) for agent, v in cells.items()} for row, cells in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=list(AGENTS), default=["ours", "claude", "codex"])
    parser.add_argument("--workloads", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", type=Path, help="also write the medians to this file")
    args = parser.parse_args()
    loopback_only()
    table = measure(args.agents, args.workloads, args.runs)
    print("| |", " | ".join(args.agents), "| best peer / ours |\n|---|" + "---|" * (len(args.agents) + 1))
    for row, cells in table.items():
        peers = [value for agent, value in cells.items() if agent != "ours"]
        lead = f"{min(peers) / max(cells['ours'], 0.01):.1f}x" if peers and "ours" in cells else ""
        print(
            f"| {row} |", " | ".join(f"{cells[a]:.1f}" if a in cells else "failed" for a in args.agents), f"| {lead} |"
        )
    if args.json:
        args.json.write_text(json.dumps(table, indent=1))


if __name__ == "__main__":
    main()
