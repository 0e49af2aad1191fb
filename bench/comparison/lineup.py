"""Reads the TOML file that says which servers to start, and which are compared with which."""

import re
import shlex
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from comparison.workloads import WORKLOADS

PLACEHOLDER = re.compile(r"\{(\w+)\}")
FILLED_AT_START = ("port", "clients", "context", "total_context", "total_pages")
PAGE_TOKENS = 16


@dataclass(frozen=True)
class Server:
    name: str
    command: tuple[str, ...]
    left_out: frozenset[str] = frozenset()  # Names of workloads.

    def arguments(self, port: int, clients: int, context: int) -> list[str]:
        values = (port, clients, context, clients * context, clients * -(-context // PAGE_TOKENS))
        return fill(self.command, dict(zip(FILLED_AT_START, values, strict=True)))


@dataclass(frozen=True)
class Contest:
    """One of our configurations and the peers that it is held against, on one model."""

    model: str
    scale: float
    ours: Server
    peers: tuple[Server, ...]


def fill(words: Iterable[str], values: Mapping[str, object]) -> list[str]:
    """Other braces stay, so that a command may hold JSON."""
    return [PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), w) for w in words]


def check_names(names: Iterable[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"unknown {what} '{name}': choose from {', '.join(known)}")


def check_table(table: Any, where: str, required: dict[str, Any], optional: dict[str, Any]) -> None:
    if not isinstance(table, dict):
        raise ValueError(f"{where} must be a table")
    types = required | optional
    check_names(table, types, f"key in {where},")
    for key, expected in types.items():
        if key in required and key not in table:
            raise ValueError(f"{where} needs '{key}'")
        if key in table and not isinstance(table[key], expected):
            raise ValueError(f"'{key}' in {where} has the wrong type")


def contests_of(model: str, document: dict[str, Any]) -> list[Contest]:
    settings, servers = document["models"][model], document["servers"]
    check_table(settings, model, {"ours": list}, {"scale": int | float, "leave_out": dict})
    leave_out = settings.get("leave_out", {})
    check_names([*settings["ours"], *leave_out], servers, "server")
    if (scale := settings.get("scale", 1)) <= 0:
        raise ValueError(f"the scale of {model} must be above 0")
    variables = document.get("variables", {}) | {"model": model}

    def server(name: str) -> Server:
        command = servers[name]["command"]
        check_names(PLACEHOLDER.findall(command), [*variables, *FILLED_AT_START], "placeholder")
        check_names(leave_out.get(name, []), WORKLOADS, "workload")
        words = fill(shlex.split(command), variables)
        if not words:
            raise ValueError(f"the command of {name} is empty")
        return Server(name, tuple(words), frozenset(leave_out.get(name, [])))

    return [
        Contest(model, scale, server(name), tuple(map(server, servers[name].get("against", []))))
        for name in settings["ours"]
    ]


def parse_lineup(text: str) -> list[Contest]:
    document = tomllib.loads(text)
    check_table(document, "the file", {"servers": dict, "models": dict}, {"variables": dict})
    for name, server in document["servers"].items():
        check_table(server, name, {"command": str}, {"against": list})
        check_names(server.get("against", []), document["servers"], "server")
    return [contest for model in document["models"] for contest in contests_of(model, document)]
