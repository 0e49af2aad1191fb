"""The five standard workloads, as lists of requests cut from a text."""

import math
import random
from dataclasses import dataclass

# An estimate for English, which lets every server get the same text without a tokenizer here.
CHARACTERS_PER_TOKEN = 3.9
# Lengths differ by up to this share either way, so that requests do not move in lockstep.
SPREAD = 0.25
# min_p is named because llama.cpp's default is not 0.
SAMPLING = {"temperature": 0.8, "top_p": 0.95, "top_k": 40, "min_p": 0, "ignore_eos": True}


@dataclass(frozen=True)
class Request:
    prompt: str
    output_tokens: int


@dataclass(frozen=True)
class Workload:
    name: str
    requests: int
    clients: int
    shared_tokens: int
    own_tokens: int
    output_tokens: int

    def context(self, scale: float) -> int:
        """Room for the longest request, even where the text has more tokens than estimated."""
        prompt = self.shared_tokens + self.own_tokens * (1 + SPREAD)
        tokens = scale * (1.25 * prompt + self.output_tokens * (1 + SPREAD)) + 32
        return 256 * math.ceil(tokens / 256)

    def draw(self, text: str, seed: int, scale: float) -> list[Request]:
        chance = random.Random(f"{self.name}{seed}")

        def around(tokens: int) -> int:
            return max(1, round(tokens * scale * chance.uniform(1 - SPREAD, 1 + SPREAD)))

        def excerpt(tokens: float) -> str:
            length = round(tokens * CHARACTERS_PER_TOKEN)
            if length >= len(text):
                raise ValueError(f"the text is too short: {self.name} needs {length} characters")
            return text[(start := chance.randrange(len(text) - length)) : start + length]

        prefix = excerpt(self.shared_tokens * scale)
        return [
            Request(prefix + excerpt(around(self.own_tokens)), around(self.output_tokens))
            for _ in range(self.requests)
        ]


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("single", 2, clients=1, shared_tokens=0, own_tokens=32, output_tokens=256),
        Workload("prefill", 4, clients=1, shared_tokens=0, own_tokens=1024, output_tokens=1),
        Workload("chat", 32, clients=16, shared_tokens=0, own_tokens=128, output_tokens=128),
        Workload(
            "shared-prefix", 32, clients=16, shared_tokens=2048, own_tokens=32, output_tokens=64
        ),
        Workload("long", 4, clients=4, shared_tokens=0, own_tokens=4096, output_tokens=128),
    )
}
