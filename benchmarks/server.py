"""A loopback Chat Completions server that costs almost nothing, so that the client is what gets measured."""

from __future__ import annotations

import asyncio
import json
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

WORDINGS = ("{}", "{}.", "There are {} of them.", "I count **{}** in the image.", "Answer: {}")


@contextmanager
def serving(latency: float = 0.0, replies: Path | None = None) -> Iterator[str]:
    """The base URL of a server in a process of its own. `replies` is a JSON list of texts to give in turn."""
    with subprocess.Popen(
        [sys.executable, __file__, str(latency), str(replies or "")], stdout=subprocess.PIPE
    ) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


def calls_served(url: str) -> int:
    """How many calls with an image it has had, to show that a client did all of the work."""
    with build_opener(ProxyHandler({})).open(url) as response:
        return int(response.read())


class _Connection(asyncio.Protocol):
    served = 0
    replies: tuple[str, ...] = ()

    def __init__(self, latency: float) -> None:
        self.latency = latency
        self.buffer = bytearray()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        start = self.buffer.find(b"\r\n\r\n") + 4
        if start < 4:
            return
        length = re.search(rb"(?i)content-length: *(\d+)", self.buffer[:start])
        if length and len(self.buffer) < start + int(length[1]):
            return
        body, self.buffer = self.buffer[start:], bytearray()
        _Connection.served += b"data:image/" in body
        answer = self.completion(body) if body else b"%d" % self.served
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(
            answer
        )
        asyncio.get_running_loop().call_later(self.latency, self.transport.write, head + answer)

    def completion(self, body: bytearray) -> bytes:
        seed = zlib.crc32(body)
        message = {"role": "assistant", "content": WORDINGS[seed % len(WORDINGS)].format(seed % 11)}
        if self.replies:
            message["content"] = self.replies[self.served % len(self.replies)]
        completion = {
            "id": f"chatcmpl-{self.served:024}",
            "object": "chat.completion",
            "created": 1_800_000_000,
            "model": "stand-in",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 270, "completion_tokens": 6, "total_tokens": 276},
        }
        return json.dumps(completion).encode()


async def _serve(latency: float) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(latency), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    _Connection.replies = tuple(json.loads(Path(sys.argv[2]).read_bytes())) if sys.argv[2] else ()
    asyncio.run(_serve(float(sys.argv[1])))
