"""A loopback stand-in for every hosted provider. It tells them apart by the path that is posted to.

    with StandIn(lambda call: call.reply("3")) as server:
        load_model("openai:m", base_url=server.url + "/v1")

A handler returns a Response, or DROP to close the connection without a word.
"""

from __future__ import annotations

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

DROP = None
PROVIDERS = ("chat", "responses", "anthropic", "gemini", "sie")


class Response(NamedTuple):
    body: object  # bytes go out as they are, and an iterator of them piece by piece
    status: int = 200
    headers: dict | None = None


def error(status, message="no", headers=None, **fields):
    return Response({"error": {"message": message, **fields}}, status, headers)


class Call(NamedTuple):
    method: str
    path: str
    headers: dict
    body: dict
    data: bytes = b""

    @property
    def api(self):
        marks = ("/chat/completions", "/responses", "/messages", ":generateContent", "/generate/")
        return next(api for api, mark in zip(PROVIDERS, marks) if mark in self.path)

    @property
    def model(self):
        return self.body.get("model") or re.search(r"/(?:models|generate)/([^:?]+)", self.path)[1]

    @property
    def prompt(self):
        if self.api == "sie":
            return self.body["prompt"]
        message = (self.body.get("messages") or self.body.get("input") or self.body["contents"])[-1]
        return (message.get("content") or message["parts"])[-1]["text"]

    @property
    def images(self):
        return list(
            map(base64.b64decode, re.findall(r'(?:"data": "|;base64,)([^"]+)', json.dumps(self.body)))
        )

    @property
    def image(self):
        """The last, which is the case's own where worked examples have images too."""
        return next(reversed(self.images), None)

    def reply(self, text, **options):
        return Response(reply_body(self.api, text, **{"served": self.model, **options}))


def reply_body(api, text, *, served="m", reasoning=None, cut_off=False, usage=(100, 10)):
    return _BODIES[api](text, served, reasoning, cut_off, *usage)


def _chat(text, served, reasoning, cut_off, tokens_in, tokens_out):
    message = {"role": "assistant", "content": text, **({"reasoning": reasoning} if reasoning else {})}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": served,
        "choices": [{"index": 0, "message": message, "finish_reason": "length" if cut_off else "stop"}],
        "usage": {
            "prompt_tokens": tokens_in,
            "completion_tokens": tokens_out,
            "total_tokens": tokens_in + tokens_out,
        },
    }


def _responses(text, served, reasoning, cut_off, tokens_in, tokens_out):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    output = [
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
    ]
    if reasoning:
        output.insert(
            0, {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": reasoning}]}
        )
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": served,
        "status": "incomplete" if cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": False,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": tokens_in,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": tokens_out,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens_in + tokens_out,
        },
    }


def _anthropic(text, served, reasoning, cut_off, tokens_in, tokens_out):
    thinking = [{"type": "thinking", "thinking": reasoning, "signature": "c2ln"}] if reasoning else []
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": served,
        "content": [*thinking, {"type": "text", "text": text}],
        "stop_reason": "max_tokens" if cut_off else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": tokens_in, "output_tokens": tokens_out},
    }


def _gemini(text, served, reasoning, cut_off, tokens_in, tokens_out):
    parts = [*([{"text": reasoning, "thought": True}] if reasoning else []), {"text": text}]
    thoughts = tokens_out // 2 if reasoning else 0
    return {
        "candidates": [
            {
                "content": {"role": "model", "parts": parts},
                "finishReason": "MAX_TOKENS" if cut_off else "STOP",
            }
        ],
        "modelVersion": served,
        "usageMetadata": {
            "promptTokenCount": tokens_in,
            "candidatesTokenCount": tokens_out - thoughts,
            "thoughtsTokenCount": thoughts,
        },
    }


def _sie(text, served, reasoning, cut_off, tokens_in, tokens_out):
    return {
        "model": served,
        "text": f"<think>{reasoning}</think>\n{text}" if reasoning else text,
        "finish_reason": "length" if cut_off else "stop",
        "usage": {
            "prompt_tokens": tokens_in,
            "completion_tokens": tokens_out,
            "total_tokens": tokens_in + tokens_out,
        },
    }


_BODIES = dict(zip(PROVIDERS, (_chat, _responses, _anthropic, _gemini, _sie)))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        data = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        if len(data) < length:  # its client was killed
            self.close_connection = True
            return
        upload = "multipart" in headers.get("content-type", "") or "x-goog-upload-offset" in headers
        body = json.loads(data) if data and not upload else {}
        call = Call(self.command, self.path, headers, body, data if upload else b"")
        self.server.calls.append(call)
        response = self.server.handler(call)
        if response is DROP:
            self.close_connection = True
            return
        body, status, headers = response
        if isinstance(body, (dict, list)):
            body = json.dumps(body).encode()
        whole = isinstance(body, bytes)
        headers = {
            "content-type": "application/json",
            **({"content-length": len(body)} if whole else {"connection": "close"}),
            **(headers or {}),
        }
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        for piece in [body] if whole else body:
            self.wfile.write(piece)

    do_GET = do_DELETE = do_POST


class StandIn(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler=lambda call: call.reply("yes"), port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.handler = handler
        self.calls = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed, and time out, on purpose."""
