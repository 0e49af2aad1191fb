"""Installs each package as a user would, and uses it. Run by hand, by scripts/check_packages."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import httpx
import pytest
from huggingface_hub import hf_hub_download

from harness import ROOT, SMOLLM, environment, free_port, wait_until
from packages import image as dockerfile
from packages.debian_root import HOST_CA_BUNDLE, NETWORK, ONLINE, DebianRoot
from triton_harness import Triton, write_model

KEPT = Path(os.environ["TOKENMILL_CHECK_CACHE"])
STRANGER = 1000730000  # A user id such as OpenShift assigns, which no passwd file lists.
PROMPT = "The capital of France is"
GENERATE = f"""
import sys
from {{}} import LLM, SamplingParams
outputs = LLM(sys.argv[1]).generate({PROMPT!r}, SamplingParams(temperature=0, max_tokens=1))
print(repr(outputs[0].outputs[0].text))
"""
# manylinux leaves these to the system.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|z|gcc_s|stdc\+\+))\.so")


def built(pattern):
    matches = sorted((ROOT / "dist").glob(pattern), key=os.path.getmtime)
    assert matches, f"dist/ holds no {pattern}: run scripts/package"
    return matches[-1]


def wheel_for(python):
    query = "import sys; print('cp%d%d' % sys.version_info[:2], end='')"
    return built(f"tokenmill-*-{subprocess.check_output([python, '-c', query], text=True)}-*.whl")


def run(*command, cwd="/"):
    env = environment({"PYTHONPATH": None})
    return subprocess.check_output(list(map(str, command)), cwd=cwd, env=env, text=True)


def assert_generates(output):
    assert output.splitlines()[-1] == "' Paris'"


@contextlib.contextmanager
def serving(command_with):
    """`command_with(*address_flags)` starts a server, which must answer and end on SIGTERM."""
    port = free_port()
    command = list(map(str, command_with("--host", "127.0.0.1", "--port", port)))
    env = environment({"PYTHONPATH": None})
    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http,
        subprocess.Popen(command, cwd="/", env=env, stdin=subprocess.DEVNULL) as process,
    ):

        def is_ready():
            assert process.poll() is None, "the server exited"
            with contextlib.suppress(httpx.TransportError):
                return http.get("/health").is_success

        try:
            wait_until(is_ready, "the server", timeout=600)
            yield http
            server = process.pid
            if command[0] == "unshare":
                server = int(Path(f"/proc/{server}/task/{server}/children").read_text())
            os.kill(server, signal.SIGTERM)
            assert process.wait(60) == 0
        finally:
            process.kill()


def assert_completes(http):
    reply = http.post("/v1/completions", json={"prompt": PROMPT, "max_tokens": 1, "temperature": 0})
    assert reply.json()["choices"][0]["text"] == " Paris"


def assert_serves(command_with):
    with serving(command_with) as http:
        assert_completes(http)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Puts the model in the Hub's cache, and returns a copy that any user may read."""
    folder = tmp_path_factory.mktemp("model")
    # By name, since not every mirror of the Hub can list a commit's files.
    for name in ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(hf_hub_download(SMOLLM, name), folder)
    run("chmod", "-R", "a+rX", folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def bare():
    KEPT.mkdir(parents=True, exist_ok=True)
    return DebianRoot.bootstrap(KEPT / "bookworm")


@pytest.fixture
def root(bare, tmp_path):
    yield bare.copy(tmp_path / "root")
    shutil.rmtree(tmp_path / "root")


def test_the_wheel_is_small_and_licenses_all_that_it_bundles():
    wheel = wheel_for(sys.executable)
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB")
    assert wheel.stat().st_size < 40e6
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        info = next(name for name in names if name.endswith("/METADATA")).removesuffix("METADATA")
        needs = re.findall(r"Requires-Dist: ([\w-]+)", archive.read(info + "METADATA").decode())
        index = archive.read(info + "licenses/third-party/INDEX.txt").decode()
        # auditwheel's own account of where the libraries came from.
        parts = json.loads(archive.read(info + "sboms/auditwheel.cdx.json"))["components"]
    assert not {"torch", "transformers"} & set(needs)
    assert "tokenmill/templates/tool_chat_template_granite.jinja" in names
    bundled = [part["name"] for part in parts if part["purl"].startswith("pkg:deb/")]
    assert "libcurl4" in bundled
    for name in [*bundled, "nlohmann-json3-dev", "nanobind", "tokenizers", "onig_sys"]:
        assert f"\n{name}-" in index
        assert any(file.startswith(f"{info}licenses/third-party/{name}-") for file in names)


@pytest.mark.usefixtures("model")
def test_the_wheel_gives_a_first_token_within_a_minute(tmp_path):
    python = os.environ.get("PYTHON", sys.executable)
    started = time.monotonic()
    run(python, "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", "--no-cache-dir", wheel_for(python))
    installed = time.monotonic() - started
    with serving(lambda *flags: [tmp_path / "bin/tokenmill", "serve", SMOLLM, *flags]) as http:
        assert_completes(http)
        answered = time.monotonic() - started
    print(f"installed after {installed:.1f} s, first token after {answered:.1f} s")
    assert answered < 60
    assert_generates(run(tmp_path / "bin/python", "-c", GENERATE.format("tokenmill"), SMOLLM))

    write_model(tmp_path / "models", "owl", model=SMOLLM)
    with Triton(tmp_path / "models", program=[tmp_path / "bin/tokenmill", "triton"]) as server:
        assert server.over_grpc("owl", PROMPT, max_tokens=1) == f"{PROMPT} Paris"


def test_pip_builds_from_git(model, tmp_path):
    run(os.environ.get("PYTHON", sys.executable), "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", "--no-cache-dir", f"git+file://{ROOT}")
    assert_serves(lambda *flags: [tmp_path / "bin/tokenmill", "serve", model, *flags])
    assert_generates(run(tmp_path / "bin/python", "-c", GENERATE.format("tokenmill"), model))


def test_the_wheel_runs_in_a_bare_debian(root, model):
    root.apt_install("python3-venv")
    assert not re.search(
        r"libcurl|libedit|libfmt|spdlog|yaml|prometheus", root.run("ldconfig", "-p")
    )
    wheel = wheel_for("/usr/bin/python3")
    shutil.copy(wheel, root / "root")
    root.run("python3", "-m", "venv", "/venv")
    root.run("/venv/bin/pip", "install", f"/root/{wheel.name}", env=ONLINE)

    user = {"user": STRANGER, "mounts": {"/model": model}}
    assert_serves(lambda *f: root.command("/venv/bin/tokenmill", "serve", "/model", *f, **user))
    script = GENERATE.format("tokenmill")
    assert_generates(root.run("/venv/bin/python", "-c", script, "/model", **user))

    # Python brought OpenSSL and more with it, which the wheel must not lean on.
    package = "/venv/lib/python3*/site-packages/tokenmill"
    programs = f"{package}/bin/* {package}/*.so {package}/lib/*/*.so"
    loaded = re.findall(r"=> (\S+)", root.run("sh", "-c", f"ldd {programs}"))
    outside = {Path(path).name for path in loaded if "/tokenmill.libs/" not in path}
    assert "libc.so.6" in outside
    assert {name for name in outside if not SYSTEM_LIBRARY.match(name)} == set()

    # Other distributions keep their certificates where Debian's libcurl does not look.
    shutil.rmtree(root / "etc/ssl")
    inspect = root.command("/venv/bin/tokenmill", "inspect", SMOLLM, env=NETWORK)
    assert subprocess.run(inspect).returncode != 0
    (root / "etc/pki/tls/certs").mkdir(parents=True)
    shutil.copy(HOST_CA_BUNDLE, root / "etc/pki/tls/certs/ca-bundle.crt")
    assert "Llama" in run(*inspect)


def test_the_deb_runs_in_a_bare_debian(root, model):
    deb = built("tokenmill_*.deb")
    shutil.copy(deb, root / "tmp")
    root.apt_install(f"/tmp/{deb.name}")
    assert not list((root / "usr/bin").glob("python*"))
    assert "\ntokenizers-" in (root / "usr/share/doc/tokenmill/third-party/INDEX.txt").read_text()
    user = {"user": STRANGER, "mounts": {"/model": model}}
    assert_serves(lambda *flags: root.command("tokenmill", "serve", "/model", *flags, **user))
    root.run("dpkg", "--purge", "tokenmill")
    assert not list(root.folder.rglob("*tokenmill"))


@pytest.fixture(scope="session")
def image(bare, tmp_path_factory):
    caches = {
        "/root/.cache/ccache": KEPT / "ccache",
        "/root/.cache/tokenmill/cargo": KEPT / "cargo",
    }
    (KEPT / "cargo").mkdir(exist_ok=True)
    # A copy, so that the root's build cannot touch this machine's cache.
    run("cp", "-auT", run("ccache", "--get-config", "cache_dir").strip(), KEPT / "ccache")
    folder = tmp_path_factory.mktemp("image")
    yield dockerfile.build(ROOT, bare, folder, caches)
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("entrypoint", "arguments"),
    [
        (None, "--model /model --max-model-len 256 --max-num-seq 16 --quantization mxfp6"),
        (None, "/model"),
        (None, "serve /model"),
        (None, "vllm serve /model"),
        ("vllm", "serve /model"),
        ("python", "-m vllm.entrypoints.openai.api_server --model=/model"),
        ("python3", "-m vllm.entrypoints.openai.api_server --model=/model"),
    ],
)
def test_the_image_serves_as_any_user(image, model, entrypoint, arguments):
    settings = {"entrypoint": entrypoint, "user": STRANGER, "mounts": {"/model": model}}
    tools = "--enable-auto-tool-choice --tool-call-parser=granite"
    template = "--chat-template=/app/data/template/tool_chat_template_granite.jinja"
    words = f"{arguments} {tools} {template}".split()
    assert_serves(lambda *flags: image.command(*words, *flags, **settings))


def test_the_image_downloads_with_a_read_only_home(image):
    assert subprocess.run(image.command("sh", "-c", "touch ~/file", user=STRANGER)).returncode == 1
    assert_serves(lambda *f: image.command("--model", SMOLLM, *f, user=STRANGER, env=ONLINE))
    assert list((image.root / "var/cache/tokenmill/huggingface").rglob("model.safetensors"))


def test_the_image_serves_from_a_read_only_file_system(image, model):
    settings = {"read_only": True, "mounts": {"/model": model}}
    assert_serves(lambda *flags: image.command("--model", "/model", *flags, **settings))


def test_the_image_runs_vllms_python_api_and_holds_no_compiler(image, model):
    script = GENERATE.format("vllm")
    assert_generates(
        run(*image.command("python", "-c", script, "/model", mounts={"/model": model}))
    )
    assert run(*image.command("id", "-u")) == "1001\n"
    assert run(*image.command()).startswith("Usage: tokenmill")
    assert not (image.root / "usr/bin/g++").exists()
