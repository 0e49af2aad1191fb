"""tokenmill-vllm, built as a wheel and installed by pip."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from api_client import CHAT, HELLO, complete, post
from harness import ROOT, TINY_LLAMA, Server
from triton_harness import Triton, write_model

VERSION = "0.10.2"


def test_vllm_has_tokenmills_names_and_the_inner_modules(installed):
    printed = installed.run("""
        import importlib.metadata, importlib.util, tokenmill, vllm
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.engine.async_llm_engine import AsyncLLMEngine
        from vllm.inputs import TokensPrompt
        from vllm.lora.request import LoRARequest
        from vllm.outputs import RequestOutput
        from vllm.sampling_params import BeamSearchParams, GuidedDecodingParams, RequestOutputKind
        from vllm.transformers_utils.tokenizer import get_tokenizer
        from vllm.utils import FlexibleArgumentParser, random_uuid

        names = set(tokenmill.__all__) - {"__version__"}
        assert all(getattr(vllm, name) is getattr(tokenmill, name) for name in names)
        assert LoRARequest is tokenmill.LoRARequest
        assert importlib.util.find_spec("vllm.distributed") is None
        parser = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser())
        assert parser.parse_args(["--max_model_len=7"]).max_model_len == "7"
        print(vllm.__version__, importlib.metadata.version("vllm"))
    """)
    assert printed == f"{VERSION} {VERSION}\n"


def test_the_ascend_plug_in_has_a_version(installed):
    assert installed.run("import vllm_ascend; print(vllm_ascend.version)") == f"{VERSION}\n"


def test_pip_does_not_take_it_for_vllm(installed):
    pip = [sys.executable, "-m", "pip", "--python", installed.python, "--disable-pip-version-check"]
    listed = subprocess.check_output([*pip, "list", "--path", installed.site], text=True)
    assert re.findall(r"\S*vllm\S*", listed) == ["tokenmill-vllm"]


@pytest.mark.parametrize(
    "command", ["vllm serve", "python -m vllm.entrypoints.openai.api_server --model"]
)
def test_vllms_commands_become_the_server(installed, tiny_server, command):
    program, *words = command.split()
    # The harness puts the native program's path after the wrapper.
    wrapper = ("bash", "-c", 'exec "$0" "${@:2}"', installed.bin / program)
    with Server(TINY_LLAMA, "--max-model-len=64", wrapper=wrapper, command=words) as server:
        assert complete(server, "Owls") == complete(tiny_server, "Owls")
        assert server.stop() == 0


def test_the_batch_module_becomes_run_batch(installed, tmp_path):
    body = {"model": str(TINY_LLAMA), "messages": HELLO, "max_tokens": 2}
    line = {"custom_id": "owl", "method": "POST", "url": CHAT, "body": body}
    requests, replies = tmp_path / "requests.jsonl", tmp_path / "replies.jsonl"
    requests.write_text(json.dumps(line))
    flags = ["--model", TINY_LLAMA, "-i", requests, "-o", replies]
    result = installed.attempt("python", "-m", "vllm.entrypoints.openai.run_batch", *flags)
    assert result.returncode == 0, result.stderr
    reply = json.loads(replies.read_text())
    assert (reply["custom_id"], reply["response"]["status_code"]) == ("owl", 200)


def test_a_commands_status_and_message_are_the_programs(installed):
    result = installed.attempt("vllm", "serve", TINY_LLAMA, "--max-model-len", "long")
    assert result.returncode == 2
    assert "--max-model-len" in result.stderr


def test_tritonserver_serves_a_repository(installed, tmp_path):
    write_model(tmp_path, "owl")
    with Triton(tmp_path, program=[installed.bin / "tritonserver"]) as server:
        assert server.over_grpc("owl", "Hello") == server.generate("owl", "Hello")["text_output"]


def test_tritons_openai_frontend_opens_only_its_own_port_unless_asked(installed, tmp_path):
    write_model(tmp_path, "owl")
    launcher = [installed.python, installed.site / "tokenmill_vllm/openai_frontend/main.py"]
    with Triton(tmp_path, "--tokenizer", TINY_LLAMA, program=launcher) as server:
        assert post(server.openai, CHAT, model="owl", messages=HELLO, max_tokens=2)["choices"]
        assert "HTTPService" not in server.log
    with Triton(tmp_path, "--enable-kserve-frontends", program=launcher) as server:
        assert server.over_grpc("owl", "Hello") == server.generate("owl", "Hello")["text_output"]


@pytest.fixture
def real_vllm(installed):
    """What pip leaves of a real vLLM, in the same environment."""
    package, record = installed.site / "vllm", installed.site / "vllm-0.99.0.dist-info"
    package.mkdir()  # It fails if our own wheel has a folder there.
    record.mkdir()
    (package / "__init__.py").write_text("__version__ = 'real'\n")
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: vllm\nVersion: 0.99.0\n")
    yield package, record
    shutil.rmtree(package)
    shutil.rmtree(record, ignore_errors=True)


def test_a_real_vllm_is_never_shadowed(installed, real_vllm):
    source = """
        import importlib.metadata, importlib.util, vllm
        print(vllm.__version__, importlib.metadata.version("vllm"))
        print(importlib.util.find_spec("vllm_ascend"))
    """
    assert installed.run(source) == "real 0.99.0\nNone\n"

    by_hand = {"PYTHONPATH": ROOT / "python/compat"}
    result = installed.attempt("python", "-c", "import vllm", env=by_hand)
    assert "ImportError: tokenmill-vllm will not shadow the vLLM 0.99.0" in result.stderr


def test_a_checkout_of_vllm_wins_but_an_empty_folder_does_not(installed, real_vllm):
    package, record = real_vllm
    source = "import vllm; print(vllm.__version__)"
    shutil.rmtree(record)
    assert installed.run(source) == "real\n"
    (package / "__init__.py").unlink()
    assert installed.run(source) == f"{VERSION}\n"
