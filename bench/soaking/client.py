"""An HTTP client that is cheap enough to run by the thousand, and can leave at any point."""

import asyncio
import json
import re
from collections import defaultdict
from typing import Any

from comparison.trial import HOST

# What an answer is, apart from ids, times and cache hits.
TEXT_KEYS = {"text", "content", "delta", "finish_reason", "stop_reason", "status"}
NUMBER_KEYS = {"token_ids", "token_logprobs", "logprob", "completion_tokens", "output_tokens"}

Answer = dict[tuple[int, str], Any]


class FaultError(Exception):
    pass


def encode(path: str, body: bytes) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer

    @classmethod
    async def open(cls, port: int) -> "Connection":
        return cls(*await asyncio.open_connection(HOST, port, limit=1 << 24))

    def close(self) -> None:
        self.writer.transport.abort()

    async def exchange(self, request: bytes) -> tuple[int, bytes]:
        """The status and the body. A stream's body keeps its chunks' sizes."""
        self.writer.write(request)
        head = await self.reader.readuntil(b"\r\n\r\n")
        if length := re.search(rb"Content-Length: (\d+)", head):
            return int(head.split()[1]), await self.reader.readexactly(int(length[1]))
        return int(head.split()[1]), await self.reader.readuntil(b"\r\n0\r\n\r\n")


def answer_in(body: bytes) -> Answer:
    """Each choice's text, tokens and logprobs, however a stream divided them."""
    texts: dict[tuple[int, str], str] = defaultdict(str)
    numbers: dict[tuple[int, str], list[float]] = defaultdict(list)

    def gather(value: object, choice: int, key: str) -> None:
        if isinstance(value, dict):
            if value.get("error"):
                raise FaultError(f"an answer holds the error {value['error']}")
            for name, member in value.items():
                gather(member, value.get("index", choice), name)
        elif isinstance(value, list):
            for item in value:
                gather(item, choice, key)
        elif isinstance(value, str) and value and key in TEXT_KEYS:
            texts[choice, key] += value
        elif isinstance(value, int | float) and key in NUMBER_KEYS:
            numbers[choice, key].append(value)

    for text in [body] if body.startswith(b"{") else re.findall(rb"(?m)^data: (\{.*)", body):
        gather(json.loads(text), 0, "")
    if not texts:
        raise FaultError(f"an answer is empty: {body[:200]!r}")
    return {**texts, **numbers}
