"""A scripted model server on loopback. Codex gets OpenAI Responses, and the others Anthropic Messages."""

from __future__ import annotations

import itertools
import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
_ids = itertools.count(1)


@dataclass
class Reply:
    """One model response, with its pacing."""

    text: str = ""
    calls: list[tuple[str, Json]] = field(default_factory=list)
    chunk: int = 64  # characters per delta
    delay: float = 0.0  # seconds before the first byte
    pause: float = 0.0  # seconds between events


@dataclass
class Request:
    body: Json
    size: int
    arrived: float
    answered: float = 0.0

    @property
    def results(self) -> list[str]:
        """The text of every tool result so far."""
        found = []
        for item in self.body.get("messages") or self.body["input"]:
            if item.get("type") == "function_call_output":
                found.append(_text(item["output"]))
            elif isinstance(item.get("content"), list):
                found += [_text(b.get("content", "")) for b in item["content"] if b.get("type") == "tool_result"]
        return found


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def _pieces(text: str, size: int) -> Iterator[str]:
    return (text[i : i + size] for i in range(0, len(text), size))


def _messages(reply: Reply, body: Json) -> Iterator[Json]:
    usage = {"input_tokens": 100, "output_tokens": 1}
    message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": usage}}
    yield {"type": "ping"}
    parts: list[tuple[Json, list[Json]]] = []
    if reply.text:
        deltas = [{"type": "text_delta", "text": p} for p in _pieces(reply.text, reply.chunk)]
        parts.append(({"type": "text", "text": ""}, deltas))
    for name, args in reply.calls:
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in _pieces(json.dumps(args), reply.chunk)]
        parts.append(({"type": "tool_use", "id": f"toolu_{next(_ids):08}", "name": name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(parts):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = "tool_use" if reply.calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}}
    yield {"type": "message_stop"}


def _responses(reply: Reply, body: Json) -> Iterator[Json]:
    response = {"id": f"resp_{next(_ids)}", "model": body["model"]}
    yield {"type": "response.created", "response": response}
    if reply.text:
        item = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "content": []}
        where = {"output_index": 0, "item_id": item["id"], "content_index": 0}
        yield {"type": "response.output_item.added", "output_index": 0, "item": item}
        yield from (
            {"type": "response.output_text.delta", **where, "delta": p} for p in _pieces(reply.text, reply.chunk)
        )
        content = [{"type": "output_text", "text": reply.text}]
        yield {"type": "response.output_item.done", "output_index": 0, "item": {**item, "content": content}}
    for index, (name, args) in enumerate(reply.calls, bool(reply.text)):
        number = next(_ids)
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": name}
        yield {"type": "response.output_item.added", "output_index": index, "item": {**item, "arguments": ""}}
        yield {
            "type": "response.output_item.done",
            "output_index": index,
            "item": {**item, "arguments": json.dumps(args)},
        }
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    yield {"type": "response.completed", "response": {**response, "status": "completed", "usage": usage}}


PROTOCOLS = {"messages": _messages, "responses": _responses}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Model

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        arrived = time.perf_counter()
        events = PROTOCOLS.get(self.path.split("?")[0].rsplit("/", 1)[-1])
        if not events:
            return self.send_error(404)
        request = Request(json.loads(raw), len(raw), arrived)
        reply = self.server.answer(request)
        time.sleep(reply.delay)
        self._stream(events(reply, request.body), reply.pause)
        request.answered = time.perf_counter()

    def do_GET(self) -> None:
        self.send_error(404)

    def _stream(self, events: Iterator[Json], pause: float) -> None:
        frames = [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events]
        chunks = [b"%x\r\n%s\r\n" % (len(frame), frame) for frame in frames] + [b"0\r\n\r\n"]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        start = time.perf_counter()
        for count, chunk in enumerate(chunks if pause else [b"".join(chunks)]):
            time.sleep(max(0.0, start + count * pause - time.perf_counter()))
            self.wfile.write(chunk)


class Model(ThreadingHTTPServer):
    """Answers by `script`, and records what it was sent."""

    daemon_threads = True

    def __init__(self, script: Callable[[Request], Reply]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests: list[Request] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, request: Request) -> Reply:
        if not request.body.get("tools"):  # some agents ask for a title on the side
            return Reply("A title")
        self.requests.append(request)
        return self.script(request)

    def handle_error(self, *_: Any) -> None:
        """An agent may hang up in the middle of a stream."""

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
