"""Fills the KV cache of a server that is told of a memory limit, and compares its peak with that.

The limit stands in cgroup files of this script's own, so nothing enforces it. Flags that are not
listed here go to `tokenmill serve`.
"""

import argparse
import json
import os
import random
import socket
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from comparison.trial import HOST, RunningServer, serving
from soaking.client import encode
from soaking.gauges import metric

ROOT = Path(__file__).resolve().parent.parent
STREAMS = 256
PATIENCE = 1800


def fill_the_cache(server: RunningServer, prompt_tokens: int) -> float:
    """Until a sequence is preempted for lack of pages. Returns the highest share in use."""
    context = server.call("GET", "/v1/models")["data"][0]["max_model_len"]
    deadline = time.monotonic() + PATIENCE
    usage = 0.0
    with ExitStack() as connections:
        for seed in range(STREAMS):
            prompt = random.Random(seed).choices(range(50, 250), k=prompt_tokens)
            body = {"prompt": prompt, "max_tokens": context - prompt_tokens, "ignore_eos": True}
            connection = connections.enter_context(socket.create_connection((HOST, server.port)))
            connection.sendall(encode("/v1/completions", json.dumps(body).encode()))
        while metric(server, "num_preemptions_total") == 0:
            if (
                time.monotonic() > deadline
                or server.call("GET", "/load")["server_load"] == 0 < usage
            ):
                sys.exit(f"The cache was never more than {usage:.0%} full")
            usage = max(usage, metric(server, "kv_cache_usage_perc"))
            time.sleep(0.05)
        return max(usage, metric(server, "kv_cache_usage_perc"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tokenmill")
    parser.add_argument("--limit", type=int, default=1536, help="in MiB")
    parser.add_argument("--prompt-tokens", type=int, default=1000)
    arguments, server_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as system:
        cgroup = Path(system, "sys/fs/cgroup")
        cgroup.mkdir(parents=True)
        (cgroup / "memory.max").write_text(f"{arguments.limit << 20}\n")
        os.environ["TOKENMILL_SYSTEM_ROOT"] = system
        with serving([str(arguments.program), "serve", arguments.model, *server_flags]) as server:
            usage = fill_the_cache(server, arguments.prompt_tokens)
            peak = server.peak_megabytes() * 1e6 / 2**20
    share = peak / arguments.limit
    print(f"With the cache {usage:.0%} full, the peak was {peak:.0f} MiB: {share:.0%} of the limit")
    if share >= 1:
        sys.exit("The server passed its limit")


if __name__ == "__main__":
    main()
