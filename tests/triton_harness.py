"""Runs `tokenmill triton` for tests, and talks to it through Triton's own client."""

import contextlib
import json
import queue
import re
import subprocess
import tempfile
from types import SimpleNamespace

import httpx
import numpy as np
import tritonclient.grpc as grpcclient
from prometheus_client.parser import text_string_to_metric_families

from harness import TINY_LLAMA, TOKENMILL, Server, environment, run_tokenmill, wait_until

PORTS = ("http", "grpc", "metrics", "openai")
ANY_PORTS = ("--host=127.0.0.1", *(f"--{name}-port=0" for name in PORTS))
CONFIG = 'backend: "vllm"\ninstance_group [{ count: 1 kind: KIND_MODEL }]\n'
# Drafts change how a stream is chunked.
NO_DRAFTS = {"speculative_config": {"num_speculative_tokens": 0}}
# A model on which `api_client.ENDLESS` runs for longer than any test waits.
LONG_CONTEXT = {"max_model_len": 400_000, **NO_DRAFTS}


def write_model(repository, name, version=1, config=CONFIG, **arguments):
    """By default the tiny Llama. Returns the path of its model.json."""
    folder = repository / name / str(version)
    folder.mkdir(parents=True, exist_ok=True)
    (folder.parent / "config.pbtxt").write_text(config)
    text = json.dumps({"model": TINY_LLAMA} | arguments, default=str, indent=2)
    (folder / "model.json").write_text(text)
    return folder / "model.json"


def failure_to_start(repository, *flags, status=1):
    result = run_tokenmill("triton", "--model-repository", repository, *ANY_PORTS, *flags)
    assert result.returncode == status, result.stderr
    return result.stderr.splitlines()[-1]


def tensors(client=grpcclient, binary=True, **values):
    """Inputs for either of Triton's clients. A dictionary becomes JSON."""
    made = []
    for name, value in values.items():
        is_switch = isinstance(value, bool)
        elements = json.dumps(value) if isinstance(value, dict) else value
        array = np.atleast_1d(np.array(elements, dtype=bool if is_switch else object))
        made.append(client.InferInput(name, list(array.shape), "BOOL" if is_switch else "BYTES"))
        made[-1].set_data_from_numpy(array, **({} if binary else {"binary_data": False}))
    return made


def text_of(result):
    return result.as_numpy("text_output")[0].decode()


class Stream:
    """One ModelStreamInfer call."""

    def __init__(self, client, **settings):
        self.client = client
        self._replies = queue.Queue()
        client.start_stream(lambda result, error: self._replies.put(error or result), **settings)

    def send(self, model, request_id="", **values):
        self.client.async_stream_infer(model, tensors(**values), request_id=request_id)

    def receive(self):
        """A result, or an error."""
        return self._replies.get(timeout=60)

    def receive_to_end(self):
        results = [self.receive()]
        while not results[-1].get_response().parameters["triton_final_response"].bool_param:
            results.append(self.receive())
        return results


class Triton(Server):
    """`tokenmill triton` on free loopback ports. `http` is the client of the /v2 routes."""

    def __init__(self, repository, *flags, env=None, program=(TOKENMILL, "triton")):
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (it outlives the process)
        self.process = subprocess.Popen(
            list(map(str, [*program, "--model-repository", repository, *ANY_PORTS, *flags])),
            env=environment({"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1} | (env or {})),
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )
        self.wait_until_healthy()
        self.address = self._address_of("HTTPService")
        self.grpc_address = self._address_of("GRPCInferenceService")
        self.http = self._client_of("HTTPService")
        self.metrics = self._client_of("Metrics Service")
        # It passes for a server in the functions of `api_client`.
        self.openai = SimpleNamespace(http=self._client_of("the OpenAI API"))
        self.openai.url = f"http://{self._address_of('the OpenAI API')}"

    def _is_healthy(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the server exited with {self.process.returncode}:\n{self.log}")
        return "(started in" in self.log

    def _address_of(self, service):
        found = re.search(rf"Started {service} at (?:https?://)?(\S+)", self.log)
        return found and found[1]

    def _client_of(self, service):
        url = f"http://{self._address_of(service)}"
        return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False)

    def grpc(self, **settings):
        return grpcclient.InferenceServerClient(self.grpc_address, **settings)

    @contextlib.contextmanager
    def stream(self, **settings):
        """Cancels the requests that are left."""
        with self.grpc() as client:
            try:
                yield Stream(client, **settings)
            finally:
                client.stop_stream(cancel_requests=True)

    def generate(self, model, text, **parameters):
        """Greedy, unless the parameters say otherwise."""
        body = {"text_input": text, "parameters": {"temperature": 0} | parameters}
        response = self.http.post(f"/v2/models/{model}/generate", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def over_grpc(self, model, text, **parameters):
        with self.stream() as stream:
            stream.send(model, text_input=text, sampling_parameters={"temperature": 0} | parameters)
            return text_of(stream.receive())

    def index(self):
        entries = self.http.post("/v2/repository/index").json()
        return {entry["name"]: entry.get("state") for entry in entries}

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.metrics.get("/metrics").text)
        # The parser adds _total to a counter that lacks it.
        (value,) = (
            sample.value
            for family in families
            for sample in family.samples
            if sample.name in (name, f"{name}_total") and labels.items() <= sample.labels.items()
        )
        return value

    def wait_for_running(self, model, count):
        wait_until(
            lambda: self.metric("vllm:num_requests_running", model=model) == count,
            f"{count} running requests",
        )
