"""The install rules, the .deb, and the message for a machine that cannot build."""

import os
import re
import subprocess
import sys

import pytest

from harness import BIN_DIR, ROOT, run_tokenmill
from triton_harness import ANY_PORTS

BUILD = BIN_DIR.parent
TEMPLATES = {file.name for file in (ROOT / "templates").glob("*.jinja")}
UNIT_FILES = set(os.listdir(ROOT / "deploy/systemd"))


def output(*command, **settings):
    return subprocess.check_output(command, text=True, **settings)


def assert_reads_a_triton_config(program, folder):
    """That takes protobuf, which is in a library that the program has to find."""
    (folder / "models/owl/1").mkdir(parents=True)
    (folder / "models/owl/config.pbtxt").write_text("feathers: 1")
    command = [program, "triton", "--model-repository", folder / "models", *ANY_PORTS]
    assert "feathers" in subprocess.run(command, capture_output=True, text=True).stderr


def test_cmake_installs_the_program_and_no_python(tmp_path):
    output("cmake", "--install", BUILD, "--prefix", tmp_path)
    assert set(os.listdir(tmp_path)) == {"bin", "lib", "share"}
    assert_reads_a_triton_config(tmp_path / "bin/tokenmill", tmp_path)
    assert output(tmp_path / "bin/tokenmill", "--version") == run_tokenmill("--version").stdout
    assert set(os.listdir(tmp_path / "share/tokenmill/templates")) == TEMPLATES
    assert set(os.listdir(tmp_path / "share/tokenmill/systemd")) == UNIT_FILES


def test_cmake_installs_each_shells_completion(tmp_path):
    output("cmake", "--install", BUILD, "--prefix", tmp_path)
    for shell, file in [
        ("bash", "bash-completion/completions/tokenmill"),
        ("zsh", "zsh/site-functions/_tokenmill"),
        ("zsh", "zsh/vendor-completions/_tokenmill"),
        ("fish", "fish/vendor_completions.d/tokenmill.fish"),
    ]:
        assert (tmp_path / "share" / file).read_text() == run_tokenmill("completion", shell).stdout


def test_the_python_component_holds_the_module_the_program_and_the_templates(tmp_path):
    output("cmake", "--install", BUILD, "--prefix", tmp_path, "--component", "python")
    # scikit-build-core adds these.
    output("cp", "-r", ROOT / "python/tokenmill", tmp_path)
    assert os.listdir(tmp_path) == ["tokenmill"]
    version = output(sys.executable, "-m", "tokenmill", "--version", cwd=tmp_path)
    assert version == run_tokenmill("--version").stdout
    assert set(os.listdir(tmp_path / "tokenmill/templates")) == TEMPLATES

    assert_reads_a_triton_config(tmp_path / "tokenmill/bin/tokenmill", tmp_path)

    (tmp_path / "tokenmill/bin/tokenmill").chmod(0o644)
    result = subprocess.run([sys.executable, "-m", "tokenmill"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 1
    assert result.stderr.endswith(b"tokenmill/bin/tokenmill: Permission denied\n")


def test_the_deb_depends_on_its_libraries_and_not_on_python(tmp_path):
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (deb,) = tmp_path.glob("*.deb")
    depends = output("dpkg-deb", "--field", deb, "Depends")
    for name in ("ca-certificates", "libc6", "libcurl4", "libssl3", "libyaml-cpp", "libprometheus"):
        assert name in depends
    assert "libgrpc++" in depends
    assert "python" not in depends
    assert re.search(
        r"(?m)^-rwxr-xr-x root/root .* \./usr/bin/tokenmill$", output("dpkg", "-c", deb)
    )


def configure(folder, *definitions):
    command = ["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *definitions]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    return result.stderr


def test_all_missing_libraries_are_named_at_once(tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH_MODE_{k}=ONLY" for k in ("INCLUDE", "LIBRARY", "PACKAGE")]
    message = configure(tmp_path, f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", *hidden)
    script = 'source scripts/lib/packages.sh; printf "%s\n" "${serving_packages[@]%% *}"'
    wanted = [name for name in output("bash", "-c", script, cwd=ROOT).split() if "-dev" in name]
    assert f"apt-get install {' '.join(wanted)}\n" in message
    assert "Rust" not in message


@pytest.mark.parametrize(
    ("script", "found"),
    [("echo cargo 1.65.0", "cargo is 1.65.0"), ("exit 1", "no working cargo was found")],
)
def test_an_old_or_broken_rust_is_named(tmp_path, script, found):
    cargo = tmp_path / "cargo"
    cargo.write_text(f"#!/bin/sh\n{script}\n")
    cargo.chmod(0o755)
    message = configure(tmp_path, f"-DCARGO_PROGRAM={cargo}")
    assert re.search(rf"Rust 1\.\d+ or later \(.*{found}\)", message)
    assert "System libraries" not in message
