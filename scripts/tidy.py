"""Runs clang-tidy over a build's sources in parallel, and remembers which ones passed."""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
# The flags are GCC's, and some of its warnings are unknown to Clang.
CLANG_FLAGS = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"]


@dataclass(frozen=True)
class Unit:
    """One compilation. A kernel source has one for each instruction set."""

    file: Path
    directory: Path
    compiler: str
    flags: list[str]


def read_units(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *flags = shlex.split(entry["command"])
        for option in ("-o", "-c"):
            del flags[flags.index(option) : flags.index(option) + 2]
        units.append(Unit(Path(entry["file"]), Path(entry["directory"]), compiler, flags))
    return units


@dataclass(frozen=True)
class Checker:
    root: Path
    cache: Path
    version: bytes

    def fingerprint(self, unit: Unit) -> str:
        """Covers all that decides the result, but not where the clone is."""
        # Comments and macro definitions are kept, as they are checked too.
        preprocess = [unit.compiler, *unit.flags, "-E", "-C", "-dD", str(unit.file)]
        source = subprocess.run(preprocess, cwd=unit.directory, capture_output=True)
        configs = [folder / ".clang-tidy" for folder in unit.file.parents]
        parts = [
            self.version,
            " ".join(unit.flags + CLANG_FLAGS).encode(),
            source.stdout,
            source.stderr,
            *(config.read_bytes() for config in configs if config.exists()),
        ]
        return hashlib.sha256(b"\0".join(parts).replace(bytes(self.root), b"")).hexdigest()

    def check(self, unit: Unit) -> str:
        """Returns "cached", "passed" or "failed"."""
        stamp = self.cache / self.fingerprint(unit)
        if stamp.exists():
            return "cached"
        command = [CLANG_TIDY, "--quiet", str(unit.file), "--", *unit.flags, *CLANG_FLAGS]
        result = subprocess.run(command, cwd=unit.directory, capture_output=True, text=True)
        if result.returncode != 0:
            print(f"{unit.file}:\n{result.stdout}{result.stderr}", flush=True)
            return "failed"
        stamp.touch()
        return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "paths", type=Path, nargs="*", help="files or folders; by default the working directory"
    )
    arguments = parser.parse_args()

    paths = [path.resolve() for path in arguments.paths or [Path.cwd()]]
    units = [u for u in read_units(arguments.build) if any(map(u.file.is_relative_to, paths))]
    if not units:
        sys.exit("the build compiles none of these files")

    arguments.cache.mkdir(parents=True, exist_ok=True)
    # Later lines of the version name this machine's CPU.
    version = subprocess.check_output([CLANG_TIDY, "--version"]).partition(b"Host CPU")[0]
    checker = Checker(Path.cwd(), arguments.cache, version)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(checker.check, units))
    counts = (f"{results.count(result)} {result}" for result in ("passed", "cached", "failed"))
    print("clang-tidy:", ", ".join(counts))
    return int("failed" in results)


if __name__ == "__main__":
    sys.exit(main())
