"""Sends prompts over one gRPC stream, on which they run side by side."""

import argparse
import asyncio
import json
import sys
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
import tritonclient.grpc.aio as triton
from tritonclient.utils import InferenceServerException


def tensor(name: str, value: object) -> Any:
    is_switch = isinstance(value, bool)
    result = triton.InferInput(name, [1], "BOOL" if is_switch else "BYTES")
    result.set_data_from_numpy(np.array([value], dtype=bool if is_switch else object))
    return result


async def requests(arguments: argparse.Namespace) -> AsyncIterator[dict[str, Any]]:
    sampling = {"temperature": 0, "max_tokens": arguments.max_tokens, "lora_name": arguments.lora}
    for number, prompt in enumerate(arguments.prompts):
        inputs = [
            tensor("text_input", prompt),
            tensor("stream", True),
            tensor("sampling_parameters", json.dumps(sampling)),
        ]
        yield {"model_name": arguments.model, "inputs": inputs, "request_id": str(number)}


async def continue_prompts(arguments: argparse.Namespace) -> list[str]:
    texts = list(arguments.prompts)
    headers = {"authorization": f"Bearer {arguments.api_key}"} if arguments.api_key else None
    async with triton.InferenceServerClient(arguments.url) as client:
        async for result, error in client.stream_infer(requests(arguments), headers=headers):
            if error:
                raise error
            texts[int(result.get_response().id)] += result.as_numpy("text_output")[0].decode()
    return texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", default=["The capital of France is", "Owls hunt"])
    parser.add_argument("--url", default="127.0.0.1:8001")
    parser.add_argument("--model", default="vllm_model")
    parser.add_argument("--lora", help="a name from multi_lora.json")
    parser.add_argument("--max-tokens", type=int, default=32)
    parser.add_argument("--api-key")
    try:
        print(*asyncio.run(continue_prompts(parser.parse_args())), sep="\n---\n")
    except InferenceServerException as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
