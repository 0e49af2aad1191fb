"""Times tokenmill's /v1/embeddings against sentence-transformers on the same cores.

Needs sentence-transformers, which runs in this process and so pays nothing for HTTP.
"""

import argparse
import base64
import random
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sentence_transformers import SentenceTransformer

from comparison.trial import RunningServer, serving

ROOT = Path(__file__).resolve().parent.parent
PEER = "sentence-transformers"
FORMATS = {"tokenmill, as stored": [], "tokenmill, int8": ["--quantization", "int8"]}
# Texts at a time, and the least and most words in each.
WORKLOADS = {"sentences": (256, 8, 32), "passages": (64, 80, 160), "one query": (1, 4, 12)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path, help="any long English text")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tokenmill")
    parser.add_argument("--rounds", type=int, default=7)
    return parser.parse_args()


def cut_texts(words: list[str], count: int, least: int, most: int) -> list[str]:
    starts = (random.randrange(len(words) - most) for _ in range(count))
    return [" ".join(words[start : start + random.randint(least, most)]) for start in starts]


def embed(server: RunningServer, texts: list[str]) -> Any:
    body = {"input": texts, "encoding_format": "base64", "truncate_prompt_tokens": -1}
    items = server.call("POST", "/v1/embeddings", body)["data"]
    return np.stack([np.frombuffer(base64.b64decode(item["embedding"]), "<f4") for item in items])


def least_cosine(left: Any, right: Any) -> float:
    lengths = np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)
    return float(np.min(np.sum(left * right, axis=1) / lengths))


def compare(
    workload: str, embedders: dict[str, Callable[[list[str]], Any]], batches: list[list[str]]
) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in embedders}
    vectors = {}
    for texts in batches:
        for name, embedder in embedders.items():
            time.sleep(0.3)  # The last one's threads may still be spinning.
            start = time.perf_counter()
            vectors[name] = embedder(texts)
            seconds[name].append(time.perf_counter() - start)
    for name, times in seconds.items():
        speed = len(batches[0]) / statistics.median(times)
        ratio = statistics.median(
            peer / own for peer, own in zip(seconds[PEER], times, strict=True)
        )
        cosine = least_cosine(vectors[name], vectors[PEER])
        print(f"| {workload} | {name} | {speed:.0f} | {ratio:.2f}x | {cosine:.5f} |")


def main() -> None:
    arguments = parse_arguments()
    words = arguments.text.read_text(encoding="utf-8").split()
    with ExitStack() as stack:
        embedders = {PEER: SentenceTransformer(arguments.model, device="cpu").encode}
        for name, flags in FORMATS.items():
            command = [str(arguments.program), "serve", arguments.model, *flags]
            embedders[name] = partial(embed, stack.enter_context(serving(command, generates=False)))
        for embedder in embedders.values():
            embedder(cut_texts(words, *WORKLOADS["passages"]))
        print("| Workload | Engine | Texts/s | Ratio | Least cosine |\n|-|-|-|-|-|")
        for workload, shape in WORKLOADS.items():
            compare(
                workload, embedders, [cut_texts(words, *shape) for _ in range(arguments.rounds)]
            )


if __name__ == "__main__":
    main()
