"""Serves OpenVINO GenAI's continuous batching on loopback, with as much API as compare.py uses.

Needs the openvino-genai package, and a model exported for it.
"""

import argparse
import itertools
import json
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue
from typing import Any, NoReturn

import openvino_genai as genai


@dataclass
class Job:
    prompt: Any  # A tensor of token ids.
    config: Any
    tokens: Future[list[int]] = field(default_factory=Future)


class Engine:
    """Any thread may call `complete`, while one thread is in `run`."""

    def __init__(self, model: str, cache_gigabytes: int, properties: dict[str, str]) -> None:
        scheduler = genai.SchedulerConfig()
        scheduler.cache_size = cache_gigabytes
        scheduler.enable_prefix_caching = True
        self.pipeline = genai.ContinuousBatchingPipeline(model, scheduler, "CPU", properties)
        self.tokenizer = self.pipeline.get_tokenizer()
        self.waiting: SimpleQueue[Job] = SimpleQueue()

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        config = genai.GenerationConfig(
            max_new_tokens=request["max_tokens"],
            do_sample=True,
            **{name: request[name] for name in ("temperature", "top_p", "top_k", "ignore_eos")},
        )
        job = Job(self.tokenizer.encode(request["prompt"]).input_ids, config)
        self.waiting.put(job)
        tokens = job.tokens.result()
        return {
            "choices": [{"text": self.tokenizer.decode(tokens)}],
            "usage": {"prompt_tokens": job.prompt.size, "completion_tokens": len(tokens)},
        }

    def run(self) -> NoReturn:
        numbers = itertools.count()
        active: dict[int, tuple[Job, Any]] = {}
        while True:
            # With nothing to compute, this waits for a request.
            while not (active and self.waiting.empty()):
                job, number = self.waiting.get(), next(numbers)
                active[number] = job, self.pipeline.add_request(number, job.prompt, job.config)
            self.pipeline.step()
            for number, (job, handle) in list(active.items()):
                if handle.get_status() != genai.GenerationStatus.RUNNING:
                    del active[number]
                    outputs = handle.read_all()  # None at all if the cache could not hold it.
                    job.tokens.set_result(outputs[0].generated_ids if outputs else [])


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # With the default of 5, simultaneous clients wait to connect again.
    engine: Engine


class Handler(BaseHTTPRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.send_json({"data": [{"id": "openvino"}]})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_json(self.server.engine.complete(request))

    def send_json(self, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the exported model's folder")
    parser.add_argument("properties", nargs="*", metavar="PROPERTY=VALUE", help="for the device")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--cache-gigabytes", type=int, default=4, help="the size of the KV cache")
    arguments = parser.parse_intermixed_args()

    properties = dict(pair.split("=", 1) for pair in arguments.properties)
    engine = Engine(arguments.model, arguments.cache_gigabytes, properties)
    server = Server(("127.0.0.1", arguments.port), Handler)
    server.engine = engine
    threading.Thread(target=server.serve_forever, daemon=True).start()
    engine.run()


if __name__ == "__main__":
    main()
