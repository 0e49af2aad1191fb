"""Checks real vocabularies against the ids that their own tokenizers gave. Run it by hand.

Usage: check_gguf_vocabularies.py TEXT_DRIVER FOLDER, where FOLDER is models/ in llama.cpp's source.
"""

import json
import subprocess
import sys
from pathlib import Path

NAMES = ["llama-bpe", "llama-spm", "qwen2", "gpt-2", "deepseek-coder", "starcoder", "refact"]


def count_differences(driver: str, path: Path) -> int:
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = Path(f"{path}.out").read_text().splitlines()
    cases = list(zip(texts, ([int(word) for word in line.split()] for line in lines), strict=True))
    if path.stem.endswith("spm"):  # Transformers 5 adds no space before one that is there.
        cases = [case for case in cases if not case[0].startswith(" ")]
    requests = [{"action": "load", "folder": str(path)}]
    requests += [{"action": "encode", "text": text, "special": False} for text, _ in cases]
    sent = "".join(json.dumps(request) + "\n" for request in requests)
    replies = subprocess.check_output([driver], input=sent, text=True).splitlines()[1:]
    wrong = [
        text
        for (text, ids), reply in zip(cases, replies, strict=True)
        if json.loads(reply).get("result") != ids
    ]
    print(f"{path.name}: {len(cases) - len(wrong)} of {len(cases)}", *map(repr, wrong))
    return len(wrong)


if __name__ == "__main__":
    paths = [Path(sys.argv[2]) / f"ggml-vocab-{name}.gguf" for name in NAMES]
    sys.exit(sum(count_differences(sys.argv[1], path) for path in paths) > 0)
