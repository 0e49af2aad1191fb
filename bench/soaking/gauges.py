"""What a running server says of itself."""

import http.client
import re
from contextlib import closing
from pathlib import Path

from comparison.trial import HOST, RunningServer


def metric(server: RunningServer, name: str) -> float:
    with closing(http.client.HTTPConnection(HOST, server.port, timeout=60)) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    return float(re.findall(rf"(?m)^vllm:{name}{{.* (\S+)$", text)[0])


def resident_megabytes(server: RunningServer) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+) kB", status)[0]) * 1024 / 1e6
