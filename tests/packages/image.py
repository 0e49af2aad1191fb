"""Carries out a Dockerfile in bare Debian roots, on a machine that has no container engine.

It knows only the instructions that ours uses, and refuses the rest.
"""

import json
import re
import shutil
import string
import subprocess
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from packages.debian_root import LOCALE, ONLINE, PATH, DebianRoot


@dataclass
class Image:
    root: DebianRoot
    env: dict = field(default_factory=lambda: {"PATH": PATH})
    workdir: PurePosixPath = field(default_factory=lambda: PurePosixPath("/"))
    user: int = 0
    entrypoint: list = field(default_factory=list)
    cmd: list = field(default_factory=list)

    def command(self, *arguments, entrypoint=None, env=None, **settings):
        """As `docker run [--entrypoint ENTRYPOINT] IMAGE ARGUMENTS`."""
        start = [entrypoint] if entrypoint else self.entrypoint
        settings = {"user": self.user, "cwd": self.workdir} | settings
        arguments = arguments or ([] if entrypoint else self.cmd)
        return self.root.command(*start, *arguments, env=self.env | (env or {}), **settings)


def instructions(dockerfile):
    """Yields the keyword, the (name, value) of each --option, and the rest."""
    text = re.sub(r"(?m)^#.*\n", "", dockerfile.read_text()).replace("\\\n", "")
    for line in filter(None, text.splitlines()):
        keyword, options, rest = re.fullmatch(r"(\w+) +((?:--\S+ +)*)(.*)", line).groups()
        yield keyword, re.findall(r"--(\w+)=(\S+)", options), rest


def copy_context(project, folder):
    """Copies what .dockerignore lets through. The last rule that matches decides."""
    files = set()
    for rule in (project / ".dockerignore").read_text().splitlines():
        if rule and not rule.startswith("#"):
            matches = list(project.glob(rule.removeprefix("!")))
            if rule.startswith("!"):
                files |= {f for match in matches for f in (match, *match.rglob("*")) if f.is_file()}
            else:
                files = {f for f in files if not any(map(f.is_relative_to, matches))}
    for file in files:
        copy = folder / file.relative_to(project)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)
    return folder


def copy_into(image, source, target, mode):
    path = image.root / (image.workdir / target)
    if source.is_dir():
        shutil.copytree(source, path, symlinks=True, dirs_exist_ok=True)
        return
    if target.endswith("/"):
        path /= source.name
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, path)
    if mode:
        path.chmod(int(mode, 8))


def build(project, bare, folder, caches):
    """Returns the last stage. `caches` maps the target of each cache mount to a host's folder."""
    context = copy_context(project, folder / "context")
    stages = {}
    image = None
    for keyword, options, rest in instructions(project / "deploy/Dockerfile"):
        print(keyword, rest, flush=True)
        match keyword, rest.split():
            case "FROM", ["debian:12-slim", *alias]:
                name = alias[-1] if alias else "image"
                image = stages[name] = Image(bare.copy(folder / name).slim())
            case "RUN", _:
                targets = [value.removeprefix("type=cache,target=") for _, value in options]
                mounts = {target: caches[target] for target in targets}
                env = ONLINE | LOCALE
                command = image.command("-c", rest, entrypoint="sh", env=env, mounts=mounts)
                subprocess.run(command, check=True)
            case "COPY", [source, target]:
                stage = dict(options).get("from")
                path = stages[stage].root / source if stage else context / Path(source)
                copy_into(image, path, target, dict(options).get("chmod"))
            case "ENV", pairs:
                pairs = (string.Template(pair).substitute(image.env) for pair in pairs)
                image.env |= dict(pair.split("=", 1) for pair in pairs)
            case "WORKDIR", [path]:
                image.workdir /= path
                (image.root / image.workdir).mkdir(parents=True, exist_ok=True)
            case "USER", [user]:
                image.user = int(user)
            case "ENTRYPOINT" | "CMD", _:
                setattr(image, keyword.lower(), json.loads(rest))
            case "EXPOSE", _:
                pass
            case _:
                raise NotImplementedError(f"{keyword} {rest}")
    return image
