"""How to start each agent against a scripted model, in a throw-away home and with a cleared environment."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

CACHE = (Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "triptych-bench").resolve()
PEERS = CACHE / "peers"
KEY = "sk-ant-scripted-00000000000000000000"
MODEL = "claude-haiku-4-5"  # one that every peer knows


def loopback_only() -> None:
    """Restart this script in a network namespace that holds nothing but loopback."""
    if not os.environ.get("BENCH_ISOLATED"):
        os.environ["BENCH_ISOLATED"] = "1"
        flags = "-n" if os.geteuid() == 0 else "-rn"
        os.execvp(
            "unshare", ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
        )


class Sandpit:
    """A new home directory with a small git project in it."""

    def __init__(self) -> None:
        (CACHE / "runs").mkdir(parents=True, exist_ok=True)
        self.home = Path(tempfile.mkdtemp(dir=CACHE / "runs"))
        self.project = self.home / "project"
        self.env = {"HOME": str(self.home), "PATH": "/usr/local/bin:/usr/bin:/bin", "SHELL": "/bin/bash"}
        self.env |= {"TERM": "xterm-256color", "LANG": "C.UTF-8", "COLORTERM": "truecolor"}
        self.write("project/README.md", "# Demo\n")
        self.write(".gitconfig", "[user]\nname = Demo\nemail = demo@example.com\n[init]\ndefaultBranch = main\n")
        self.shell("git init -q && git add . && git commit -qm start")

    def write(self, path: str, content: Any) -> Path:
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, (str, bytes)) else json.dumps(content)
        file.write_bytes(text.encode() if isinstance(text, str) else text)
        return file

    def shell(self, command: str) -> str:
        return subprocess.check_output(["bash", "-c", command], cwd=self.project, env=self.env, text=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.home, ignore_errors=True)


@dataclass
class Launch:
    tui: list[str]
    headless: list[str]  # the prompt goes last
    env: dict[str, str]
    shell_tool: str = "Bash"
    command_field: str = "command"

    def shell(self, command: str) -> tuple[str, dict[str, str]]:
        extra = {"description": "Run a command"} if self.shell_tool == "bash" else {}
        return self.shell_tool, {self.command_field: command, **extra}


def ours(pit: Sandpit, url: str) -> Launch:
    """Default settings: history, undo and confinement stay on."""
    binary = str(Path(os.environ.get("TRIPTYCH", "target/release/triptych")).resolve())
    argv = [binary, "--allowedTools", "Bash"]
    return Launch(argv, [*argv, "-p"], {**pit.env, "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url})


def claude(pit: Sandpit, url: str) -> Launch:
    state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []}}
    pit.write(".claude.json", {**state, "projects": {str(pit.project): {"hasTrustDialogAccepted": True}}})
    env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    argv = [str(PEERS / "node_modules/.bin/claude"), "--allowedTools", "Bash", "--permission-mode", "acceptEdits"]
    return Launch(argv, [*argv, "-p"], pit.env | env)


def codex(pit: Sandpit, url: str) -> Launch:
    """The native binary, without the npm wrapper and with its sandbox off: its fastest set-up."""
    pit.write(
        ".codex/config.toml",
        f"""model = "scripted"
model_provider = "scripted"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
[analytics]
enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
[projects."{pit.project}"]
trust_level = "trusted"
""",
    )
    binary = str(next(PEERS.glob("node_modules/@openai/codex-linux-*/vendor/*/bin/codex")))
    return Launch([binary], [binary, "exec"], pit.env, "exec_command", "cmd")


def opencode(pit: Sandpit, url: str) -> Launch:
    provider = {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": KEY}}}
    config = {"model": f"anthropic/{MODEL}", "provider": provider, "autoupdate": False, "share": "disabled"}
    pit.write(".config/opencode/opencode.json", config)
    env = {f"OPENCODE_DISABLE_{part}": "1" for part in ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")}
    binary = str(PEERS / "node_modules/.bin/opencode")
    return Launch([binary], [binary, "run"], pit.env | env, "bash")


def crush(pit: Sandpit, url: str) -> Launch:
    model = {"id": MODEL, "name": MODEL, "context_window": 200_000, "default_max_tokens": 8000}
    provider = {"type": "anthropic", "base_url": url, "api_key": KEY, "models": [model]}
    chosen = {size: {"provider": "scripted", "model": MODEL} for size in ("large", "small")}
    options = {"disable_provider_auto_update": True, "disable_metrics": True}
    pit.write(".config/crush/crush.json", {"providers": {"scripted": provider}, "models": chosen, "options": options})
    pit.write("project/.crush/init", "")
    binary = str(PEERS / "conda/bin/crush")
    return Launch([binary, "--yolo"], [binary, "run", "--quiet"], pit.env, "bash")


def pi(pit: Sandpit, url: str) -> Launch:
    pit.write(".pi/agent/models.json", {"providers": {"anthropic": {"baseUrl": url}}})
    argv = [
        str(PEERS / "conda/bin/node"),
        str(PEERS / "node_modules/.bin/pi"),
        "--provider",
        "anthropic",
        "--model",
        MODEL,
    ]
    return Launch(argv, [*argv, "-p"], pit.env | {"ANTHROPIC_API_KEY": KEY, "PI_OFFLINE": "1"}, "bash")


AGENTS = {agent.__name__: agent for agent in (ours, claude, codex, opencode, crush, pi)}
