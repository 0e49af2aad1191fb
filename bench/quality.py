"""Measures how far tokenmill's predictions are from those of Transformers in float32.

Cuts a text into windows and scores the second half of each, so that every prediction has context.
Prints the mean KL divergence and how often the top token agrees, for each set of flags. Needs torch
and transformers. TOKENMILL_ISA picks the instruction set, and TOKENMILL_BIN_DIR the build.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file

BIN_DIR = Path(os.environ.get("TOKENMILL_BIN_DIR", Path(__file__).parents[1] / "build/release/bin"))
CACHE_DIR = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tokenmill/quality"
# --quantization and --kv-cache-dtype
RECIPES = {
    "no flags": ("auto", "auto"),
    "int8 + mxint8": ("int8", "mxint8"),
    "mxfp6 + mxint8": ("mxfp6", "mxint8"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or a name on the Hub")
    parser.add_argument("text_file", type=Path)
    parser.add_argument("--window", type=int, default=512, help="tokens per window (512)")
    parser.add_argument("--windows", type=int, default=8, help="how many windows to score (8)")
    arguments = parser.parse_args()
    if arguments.window < 3 or arguments.windows < 1:
        parser.error("--window must be at least 3, and --windows at least 1")
    if not arguments.text_file.is_file():
        parser.error(f"{arguments.text_file} is not a file")
    if not (BIN_DIR / "write_logits").exists():
        parser.error("build first: cmake --build --preset release --target write_logits")
    return arguments


def read_windows(model: str, text_file: Path, window: int, count: int) -> torch.Tensor:
    text = text_file.read_text(encoding="utf-8-sig")
    ids = AutoTokenizer.from_pretrained(model).encode(text, verbose=False)
    if len(ids) < window * count:
        sys.exit(f"{text_file} has {len(ids)} tokens, fewer than {count} windows of {window}")
    return torch.tensor(ids[: window * count]).reshape(count, window)


def reference_files(name: str, folder: Path, windows: torch.Tensor) -> list[Path]:
    """One file of Transformers' log-probabilities per window, computed unless it is cached."""
    # The config stands for a Hub model, whose folder is named after its commit.
    sources = folder.iterdir() if Path(name).is_dir() else [folder / "config.json"]
    stamps = sorted((str(path.absolute()), path.stat().st_mtime_ns) for path in sources)
    CACHE_DIR.mkdir(parents=True, exist_ok=True)
    model = None
    files = []
    for ids in windows:
        file = CACHE_DIR / f"{hashlib.sha256(repr((stamps, ids.tolist())).encode()).hexdigest()}.pt"
        if not file.exists():
            if model is None:
                model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
            partial = file.with_suffix(f".{os.getpid()}")
            torch.save(model(ids[None]).logits[0, len(ids) // 2 : -1].log_softmax(-1), partial)
            partial.rename(file)
        files.append(file)
    return files


def score(
    folder: Path, windows: torch.Tensor, references: list[Path], formats: tuple[str, str]
) -> tuple[float, float]:
    """The mean KL divergence from the reference, and the share of equal top tokens."""
    divergences, agreements = [], []
    with tempfile.TemporaryFile() as output:
        command = [str(BIN_DIR / "write_logits"), str(folder), str(windows.shape[1]), *formats]
        ids = " ".join(map(str, windows.flatten().tolist())).encode()
        if subprocess.run(command, input=ids, stdout=output, check=False).returncode != 0:
            sys.exit("write_logits failed")
        output.seek(0)
        for file in references:
            expected = torch.load(file)
            logits = torch.frombuffer(bytearray(output.read(expected.nbytes)), dtype=torch.float32)
            actual = logits.reshape(expected.shape).log_softmax(-1)
            divergences.append((expected.exp() * (expected - actual)).sum(-1))
            agreements.append(expected.argmax(-1) == actual.argmax(-1))
    return float(torch.cat(divergences).mean()), float(torch.cat(agreements).float().mean())


def main() -> None:
    arguments = parse_arguments()
    torch.set_grad_enabled(False)
    folder = Path(cached_file(arguments.model, "config.json")).parent
    windows = read_windows(
        arguments.model, arguments.text_file, arguments.window, arguments.windows
    )
    references = reference_files(arguments.model, folder, windows)
    for label, formats in RECIPES.items():
        divergence, agreement = score(folder, windows, references, formats)
        print(f"{label:15} KL {divergence:.6f}   same top token {agreement:.1%}", flush=True)


if __name__ == "__main__":
    main()
