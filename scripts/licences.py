"""Gathers the licences of the libraries that a package bundles, or has compiled in."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LICENCE_NAME = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
COMMON_LICENCES = Path("/usr/share/common-licenses")


@dataclass(frozen=True)
class Library:
    name: str
    version: str
    source: str
    texts: dict[str, bytes]  # By file name.


def output(*command: str | Path, cwd: Path = ROOT) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True).strip()


def owner(pattern: str) -> str:
    """The Debian package that installed a file."""
    found = subprocess.run(["dpkg-query", "--search", pattern], capture_output=True, text=True)
    if found.returncode != 0:
        sys.exit(f"no system package holds {pattern}, so its licence is unknown")
    return re.split(r"[:,]", found.stdout.splitlines()[-1])[0]


def system_package(name: str) -> Library:
    fields = "${source:Package} ${source:Version}\n"
    source, version = output("dpkg-query", "--show", "--showformat", fields, name).split()[:2]
    notice = Path("/usr/share/doc", name, "copyright").read_bytes()
    texts = {"copyright": notice}
    # Debian's notices cite the well-known licences, and leave their text out.
    for cited in re.findall(r"common-licenses/([\w.+-]*\w)", notice.decode(errors="replace")):
        if (COMMON_LICENCES / cited).is_file():
            texts[cited] = (COMMON_LICENCES / cited).read_bytes()
    return Library(name, version, f"apt-get source {source}={version}", texts)


def library_pattern(name: str) -> str:
    """A few, such as Gloo, lie outside the architecture's folder."""
    plain = Path("/usr/lib", name)
    return str(plain) if plain.exists() else f"/*lib/*-linux-gnu/{name}"


def bundled_packages(folder: Path) -> set[str]:
    """auditwheel adds a hash to the name of each library that it copies."""
    names = (re.sub(r"-[0-9a-f]{8}(?=\.)", "", file.name) for file in folder.iterdir())
    return {owner(library_pattern(name)) for name in names}


def crates() -> Iterator[Library]:
    """Includes those that only run in the build, since they can write code into it."""
    host = output("cargo", "--version", "--verbose").partition("host: ")[2].split()[0]
    query = ["metadata", "--locked", "--format-version=1", f"--filter-platform={host}"]
    for crate in json.loads(output("cargo", *query, cwd=ROOT / "bridge"))["packages"]:
        if crate["source"] is None:
            continue  # Our own.
        folder = Path(crate["manifest_path"]).parent
        # Some crates hold other projects' code, under its own licence.
        files = [f for f in folder.rglob("*") if LICENCE_NAME.match(f.name) and f.is_file()]
        texts = {str(file.relative_to(folder)): file.read_bytes() for file in files}
        yield Library(crate["name"], crate["version"], f"Rust crate, {crate['license']}", texts)


def rust_standard_library() -> Library:
    notices = Path(output("rustc", "--print", "sysroot"), "share/doc/rust")
    if not (notices / "COPYRIGHT-library.html").exists():
        libraries = Path(output("rustc", "--print", "target-libdir"))
        return system_package(owner(str(next(libraries.glob("libstd-*.rlib")).resolve())))
    files = [notices / "COPYRIGHT-library.html"]
    files += (notices / f"licenses/{name}.txt" for name in ("Apache-2.0", "MIT", "Unicode-3.0"))
    texts = {file.name: file.read_bytes() for file in files}
    version = output("rustc", "--version").split()[1]
    return Library("rust-std", version, "Rust's standard library", texts)


def nanobind() -> Iterator[Library]:
    package = metadata.distribution("nanobind")
    files = {file.name: file for file in package.files or []}
    licence = files["LICENSE"].read_binary()
    yield Library("nanobind", package.version, "Python package", {"LICENSE": licence})
    # Its hash table comes with no licence file, but with the full text in the first comment.
    comment = files["robin_map.h"].read_binary().partition(b"#ifndef")[0]
    yield Library("robin-map", package.version, "part of nanobind", {"LICENSE": comment})


def write(libraries: list[Library], folder: Path) -> None:
    index = ["The licences of these libraries are in the folders of the same names.\n"]
    for library in sorted(libraries, key=lambda library: (library.name, library.version)):
        if not library.texts:
            sys.exit(f"{library.name} {library.version} comes with no licence text")
        # Debian's versions have characters that do not suit a file name.
        name = re.sub(r"[^\w.+-]", "_", f"{library.name}-{library.version}")
        index.append(f"{name}: {library.source}")
        for file, text in library.texts.items():
            (folder / name / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / file).write_bytes(text)
    (folder / "INDEX.txt").write_text("\n".join(index) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write them")
    parser.add_argument("--packages", nargs="*", default=[], help="whose headers are compiled in")
    parser.add_argument("--bundled", type=Path, help="a folder of libraries that auditwheel made")
    parser.add_argument("--nanobind", action="store_true", help="there is a Python module")
    arguments = parser.parse_args()

    packages = set(arguments.packages)
    if arguments.bundled:
        packages |= bundled_packages(arguments.bundled)
    libraries = [*map(system_package, packages), *crates(), rust_standard_library()]
    if arguments.nanobind:
        libraries += nanobind()
    write(libraries, arguments.folder)


if __name__ == "__main__":
    main()
