"""Checks that a folder of src/ includes only those before it in TOKENMILL_FOLDERS."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_order(root: Path) -> list[str]:
    declared = re.search(r"set\(TOKENMILL_FOLDERS([^)]*)\)", (root / "CMakeLists.txt").read_text())
    if declared is None:
        sys.exit("CMakeLists.txt does not set TOKENMILL_FOLDERS")
    return declared[1].split()


def violations(root: Path) -> Iterator[str]:
    order = folder_order(root)
    for file in sorted(path for path in (root / "src").rglob("*") if path.is_file()):
        name = file.relative_to(root)
        folder = name.parts[1]
        if folder not in order:
            yield f"{name}: {folder} is not in TOKENMILL_FOLDERS"
            continue
        later = order[order.index(folder) + 1 :]
        for number, line in enumerate(file.read_text(errors="replace").splitlines(), 1):
            if not (include := INCLUDE.match(line)):
                continue
            parts = include[1].split("/")
            if ".." in parts:
                yield f"{name}:{number}: write {include[1]} as a path from src/"
            elif parts[0] in later:
                yield f"{name}:{number}: {folder} may not include {include[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parent.parent)) or None)
