"""LLM(...) with the guides' parallel keywords. Ray has tests of its own."""

import os
import subprocess
import sys

import pytest

from harness import BIN_DIR, TINY_LLAMA, environment, free_port
from ranks import descendants, wait_until_gone
from tokenmill import LLM, SamplingParams

SAMPLING = SamplingParams(seed=1, logprobs=2)


def test_child_ranks_answer_as_one_process_and_end_with_the_model(llm):
    before = set(descendants(os.getpid()))
    with LLM(TINY_LLAMA, tensor_parallel_size=2, pipeline_parallel_size=2) as split:
        ranks = set(descendants(os.getpid())) - before
        (got,), (wanted,) = (model.generate("Owls", SAMPLING)[0].outputs for model in (split, llm))
    assert (got.token_ids, got.cumulative_logprob) == (wanted.token_ids, wanted.cumulative_logprob)
    assert len(ranks) == 3
    assert not any(os.path.exists(f"/proc/{rank}") for rank in ranks)


def test_a_killed_rank_is_an_error_and_ends_the_others():
    before = set(descendants(os.getpid()))
    split = LLM(TINY_LLAMA, tensor_parallel_size=4)
    ranks = set(descendants(os.getpid())) - before
    os.kill(min(ranks), 9)
    with pytest.raises(RuntimeError, match=r"engine (has )?failed"):
        split.generate("Owls", SAMPLING)
    wait_until_gone(ranks)


def test_one_script_runs_on_each_host_and_only_host_0_gets_past_llm(llm):
    script = f"""if True:
        import sys
        from tokenmill import LLM, SamplingParams

        llm = LLM({str(TINY_LLAMA)!r}, pipeline_parallel_size=2, distributed_rank=int(sys.argv[1]),
                  distributed_init_method="tcp://127.0.0.1:{free_port()}",
                  distributed_join_timeout=60)
        print(list(llm.generate("Owls", SamplingParams(seed=1))[0].outputs[0].token_ids))
    """
    settings = {
        "env": environment({"PYTHONPATH": BIN_DIR.parent / "python"}),
        "stdout": subprocess.PIPE,
        "text": True,
    }
    hosts = [subprocess.Popen([sys.executable, "-c", script, host], **settings) for host in "01"]
    wanted = list(llm.generate("Owls", SAMPLING)[0].outputs[0].token_ids)
    assert [host.communicate(timeout=120)[0] for host in hosts] == [f"{wanted}\n", ""]
    assert [host.returncode for host in hosts] == [0, 0]
