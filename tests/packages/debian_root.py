"""A folder that holds a bare Debian, and commands run inside it as a container's would be."""

import os
import shlex
import shutil
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
HOST_CA_BUNDLE = Path(
    os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().openssl_cafile
)
# What a root needs to reach the network as this machine does.
NETWORK = {
    name: value
    for name, value in os.environ.items()
    if name.upper().endswith(("_PROXY", "_TIMEOUT", "_INDEX_URL", "HF_ENDPOINT"))
}
ONLINE = NETWORK | dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT", "CARGO_HTTP_CAINFO"), "/run/ca.pem")
# The compiler's cache tells locales apart.
LOCALE = {name: value for name, value in os.environ.items() if name.startswith(("LANG", "LC_"))}

# As in Debian's own image. debootstrap leaves it out, and it holds the newer Rust.
SECURITY_UPDATES = "deb http://deb.debian.org/debian-security bookworm-security main\n"


@dataclass(frozen=True)
class DebianRoot:
    folder: Path

    @classmethod
    def bootstrap(cls, folder):
        """Keeps the folder for later runs, so work on a copy."""
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            subprocess.run(["debootstrap", "--variant=minbase", "bookworm", partial], check=True)
            partial.rename(folder)
        return cls(folder)

    def __truediv__(self, path):
        return self.folder / str(path).lstrip("/")

    def copy(self, folder):
        subprocess.run(["cp", "-aT", self.folder, folder], check=True)
        root = DebianRoot(folder)
        for name in ("/etc/hosts", "/etc/resolv.conf"):
            shutil.copy(name, root / name)
        shutil.copy(HOST_CA_BUNDLE, root / ONLINE["SSL_CERT_FILE"])
        (root / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
        (root / "etc/apt/sources.list.d/security.list").write_text(SECURITY_UPDATES)
        return root

    def slim(self):
        """As Debian's slim image, which keeps only the licences of its packages' documents."""
        unwanted = [f"path-exclude /usr/share/{name}/*\n" for name in ("doc", "locale", "man")]
        rules = [*unwanted, "path-include /usr/share/doc/*/copyright\n"]
        (self / "etc/dpkg/dpkg.cfg.d/slim").write_text("".join(rules))
        return self

    def command(self, *arguments, user=0, env=None, cwd="/", mounts=None, read_only=False):
        """A command line for the host. Its child is process 1 of the root.

        `mounts` maps folders in the root to the host's. Only that process sees them, so removing
        the root cannot reach into them.
        """
        steps = []
        if read_only:
            steps += [
                ["mount", "--bind", "-o", "ro", self.folder, self.folder],
                ["mount", "-t", "tmpfs", "tmp", self / "tmp"],
            ]
        steps += [
            ["mount", "-t", "proc", "proc", self / "proc"],
            ["mount", "-t", "sysfs", "-o", "ro", "sys", self / "sys"],
        ]
        for inside, outside in (mounts or {}).items():
            (self / inside).mkdir(parents=True, exist_ok=True)
            steps += [["mount", "--bind", outside, self / inside]]
        variables = {"PATH": PATH, "HOME": "/" if user else "/root"} | (env or {})
        enter = ["exec", "chroot", f"--userspec={user}:{user}", self.folder, "env", "-i", "-C", cwd]
        steps += [[*enter, *(f"{name}={value}" for name, value in variables.items()), *arguments]]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        return ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script]

    def run(self, *arguments, **settings):
        """Returns the output of a command that must succeed."""
        return subprocess.check_output(self.command(*arguments, **settings), text=True)

    def apt_install(self, *packages):
        env = ONLINE | {"DEBIAN_FRONTEND": "noninteractive"}
        self.run("apt-get", "update", env=env)
        self.run("apt-get", "install", "--yes", "--no-install-recommends", *packages, env=env)
