"""Runs lm_eval on the two tasks of this folder, and prints its scores and answers as JSON.

With PyTorch and lm_eval[hf] installed, this records what the tests expect:

    python score.py hf pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32 > hf.json
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent


def evaluate(model: str, model_args: str) -> dict[str, Any]:
    import lm_eval  # Late, as it reads the environment.
    from lm_eval.tasks import TaskManager

    # This is `lm_eval --model MODEL --model_args ...`, less an index of its own 15,000 task files.
    outcome = lm_eval.simple_evaluate(
        model=model,
        model_args=model_args,
        tasks=["local_choices", "local_capitals"],
        task_manager=TaskManager(include_path=str(FOLDER), include_defaults=False),
        batch_size=12,
        device="cpu",
        bootstrap_iters=0,
    )
    results, samples = outcome["results"], outcome["samples"]
    return {
        "scores": {
            "acc": results["local_choices"]["acc,none"],
            "acc_norm": results["local_choices"]["acc_norm,none"],
            "exact_match": results["local_capitals"]["exact_match,none"],
        },
        "loglikelihoods": [
            round(likelihood, 5)
            for sample in samples["local_choices"]
            for likelihood, _ in sample["filtered_resps"]
        ],
        "is_greedy": [
            is_greedy
            for sample in samples["local_choices"]
            for _, is_greedy in sample["filtered_resps"]
        ],
        "answers": [sample["filtered_resps"][0] for sample in samples["local_capitals"]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["hf", "vllm", "local-completions"])
    parser.add_argument("model_args")
    arguments = parser.parse_args()
    os.chdir(FOLDER)  # The tasks name their data by relative paths.
    with tempfile.TemporaryDirectory() as cache, contextlib.redirect_stdout(sys.stderr):
        os.environ.update(
            HF_DATASETS_CACHE=cache,
            HF_DATASETS_OFFLINE="1",
            HF_HUB_DISABLE_TELEMETRY="1",
            HF_UPDATE_DOWNLOAD_COUNTS="0",
        )
        summary = evaluate(arguments.model, arguments.model_args)
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
