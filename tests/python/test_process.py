"""The engine as a guest in a Python process: signals, the GIL, memory, forks and the exit."""

import json
import textwrap

import pytest

from api_client import ENDLESS
from harness import TINY_LLAMA

PRELUDE = f"""
import gc, json, os, re, signal, sys, threading, time
from tokenmill import LLM, SamplingParams

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
keywords = json.loads(sys.argv[1])
endless = SamplingParams(**{ENDLESS})
short = SamplingParams(temperature=0, max_tokens=4)

def wait_for_running(llm, count):
    pattern = rf"num_requests_running[^ ]* {{count}}\\n"
    while not re.search(pattern, llm.llm_engine.get_prometheus_metrics()):
        time.sleep(0.01)
"""


@pytest.fixture
def script(installed, endless):
    """Runs it at the top level of a file, with no `__main__` guard."""

    def run(source, **keywords):
        return installed.run(
            PRELUDE + textwrap.dedent(source),
            json.dumps(endless | keywords),
            env={"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1, "VLLM_WORKER_MULTIPROC_METHOD": "spawn"},
        )

    return run


def test_ctrl_c_interrupts_generate_and_leaves_the_model_usable(script):
    """Another Python thread sends it, which shows too that `generate` does not hold the GIL."""
    printed = script("""
        llm = LLM(**keywords)
        before = llm.generate("Owls", short)[0].outputs

        def interrupt():
            wait_for_running(llm, 2)
            os.kill(os.getpid(), signal.SIGINT)

        for _ in range(2):
            threading.Thread(target=interrupt).start()
            try:
                llm.generate(["Owls", "Bees"], endless)
            except KeyboardInterrupt:
                wait_for_running(llm, 0)
                print(llm.generate("Owls", short)[0].outputs == before)
    """)
    assert printed == "True\nTrue\n"


def test_ctrl_c_interrupts_a_load_that_hangs(script):
    printed = script("""
        import socket

        hub = socket.create_server(("127.0.0.1", 0))
        os.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.getsockname()[1]}"
        os.environ.update(HF_HOME="empty", HF_HUB_OFFLINE="0")
        calls = []

        def interrupt():
            calls.append(hub.accept())
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        try:
            LLM("owls/never-answers")
        except KeyboardInterrupt:
            print(len(LLM(**keywords).generate("Owls", short)))
    """)
    assert printed == "1\n"


def test_deleting_a_model_gives_back_its_memory_threads_and_files(script):
    large = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 2}
    printed = script(
        """
        def held():
            status = open("/proc/self/status").read()
            megabytes = int(re.search(r"VmRSS:\\s*(\\d+)", status)[1]) // 1024
            return megabytes, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

        gc.disable()  # The last reference must be enough.
        for _ in range(3):
            llm = LLM(**keywords)
            outputs = llm.generate("Owls", short, use_tqdm=False)
            loaded = held()
            del llm
            print(json.dumps([loaded, held()]))
        """,
        load_format="dummy",
        hf_overrides=large,
        max_model_len=64,
    )
    rounds = [json.loads(line) for line in printed.splitlines()]
    assert len(rounds) == 3
    for loaded, freed in rounds:
        assert loaded[0] - freed[0] >= 45  # The weights are 51 MiB.
        assert freed[1] <= 3 < loaded[1]  # Python's, the log's, and a loader's on its way out.
        assert freed[2] == rounds[0][1][2]


def test_a_model_that_is_shut_down_says_so(script):
    printed = script("""
        with LLM(**keywords) as llm:
            pass
        llm.shutdown()
        try:
            llm.generate("Owls")
        except RuntimeError as error:
            print(error)
    """)
    assert printed == "The model has been shut down.\n"


def test_a_script_may_end_while_requests_run(script):
    printed = script("""
        llm = LLM(**keywords)
        llm.llm_engine.add_request("owl", "Owls", endless)
        threading.Thread(target=llm.generate, args=("Bees", endless), daemon=True).start()
        wait_for_running(llm, 2)
        print("done")
    """)
    assert printed == "done\n"


def test_a_forked_child_is_told_to_load_its_own_model(script):
    printed = script("""
        llm = LLM(**keywords)
        expected = llm.generate("Owls", short)[0].outputs
        if os.fork() == 0:
            try:
                llm.generate("Owls", short)
            except RuntimeError as error:
                print(error)
            print(LLM(**keywords).generate("Owls", short)[0].outputs == expected)
            sys.exit()
        print(os.wait()[1], llm.generate("Owls", short)[0].outputs == expected)
    """)
    assert printed.endswith("load it in the process that uses it.\nTrue\n0 True\n")


def test_generating_imports_no_large_library(installed):
    source = """
        import sys, tokenmill
        tokenmill.LLM(sys.argv[1]).generate("Owls")
        print(sorted({"numpy", "PIL", "torch", "transformers"} & sys.modules.keys()))
    """
    assert installed.run(source, TINY_LLAMA) == "[]\n"


def test_the_log_goes_to_standard_error_in_the_format_asked_for(installed):
    source = f"import tokenmill; tokenmill.LLM({str(TINY_LLAMA)!r}, log_format='json')"
    result = installed.attempt("python", "-c", source)
    assert (result.returncode, result.stdout) == (0, "")
    assert any("KV cache" in json.loads(line)["message"] for line in result.stderr.splitlines())


def test_the_log_can_be_quieted(installed):
    source = f"import tokenmill; tokenmill.LLM({str(TINY_LLAMA)!r})"
    result = installed.attempt("python", "-c", source, env={"VLLM_LOGGING_LEVEL": "warning"})
    assert (result.returncode, result.stderr) == (0, "")
