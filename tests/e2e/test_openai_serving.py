"""Requests over time: disconnects, slow readers, a full queue, a drain, and the metrics."""

import contextlib
import http.client
import json
import signal
import socket
from itertools import islice

import pytest

from api_client import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    HELLO,
    INPUTS,
    NO_SPECULATION,
    complete,
    endless_server,
    error_of,
    joined_text,
    metric,
    metric_samples,
    parse_events,
    post,
    request_bytes,
    send_without_reading,
    wait_for_metric,
)
from harness import TINY_LLAMA, wait_until

EVERY_API = INPUTS | {
    f"{CHAT}/batch": {"messages": [HELLO]},
    "/invocations": {"prompt": "Hello"},
    "/v1/responses": {"input": "Hello"},
    "/v1/messages": {"messages": HELLO, "max_tokens": 1},
}


@pytest.fixture(scope="module")
def one_seat():
    with endless_server(
        "--max-num-seqs", 1, "--max-num-queued-reqs", 3, "--sse-comment-interval", 0.05
    ) as server:
        yield server


def wait_until_idle(server):
    for name in ["num_requests_running", "num_requests_waiting", "kv_cache_usage_perc"]:
        wait_for_metric(server, name, 0)


def take_the_seat(server):
    wait_until_idle(server)
    connection = send_without_reading(server, COMPLETIONS, prompt="Hello", **ENDLESS)
    wait_for_metric(server, "num_requests_running", 1)
    return connection


def response_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


@pytest.mark.parametrize("path", INPUTS)
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("prompt_length", [5, 150_000], ids=["decode", "prefill"])
def test_a_disconnect_aborts_a_running_request(one_seat, path, streamed, prompt_length):
    wait_until_idle(one_seat)
    aborted = metric(one_seat, "request_success_total", finished_reason="abort")
    text = "q" * prompt_length
    inputs = {"prompt": text, "messages": [{"role": "user", "content": text}]}
    with send_without_reading(one_seat, path, **inputs, **ENDLESS, stream=streamed):
        wait_for_metric(one_seat, "num_requests_running", 1)
    wait_for_metric(one_seat, "request_success_total", aborted + 1, finished_reason="abort")
    wait_until_idle(one_seat)


@pytest.mark.parametrize("path", INPUTS)
@pytest.mark.parametrize("streamed", [False, True])
def test_a_disconnect_aborts_a_queued_request(one_seat, path, streamed):
    with take_the_seat(one_seat):
        with send_without_reading(one_seat, path, **INPUTS[path], **ENDLESS, stream=streamed):
            wait_for_metric(one_seat, "num_requests_waiting", 1)
        wait_for_metric(one_seat, "num_requests_waiting", 0)
        assert metric(one_seat, "num_requests_running") == 1


def test_ids_outside_the_vocabulary_leave_a_running_stream_unharmed(one_seat):
    body = {"prompt": "Hello", "temperature": 0, "max_tokens": 300, "ignore_eos": True}
    expected = complete(one_seat, **body)["text"]
    wait_until_idle(one_seat)
    with send_without_reading(one_seat, COMPLETIONS, **body | ENDLESS, stream=True) as running:
        response = response_on(running)
        for token in [-7, 384]:
            bad = {name: [token] for name in ["prompt", "stop_token_ids", "allowed_token_ids"]}
            for field, value in (bad | {"logit_bias": {token: 1}}).items():
                refusal = one_seat.http.post(COMPLETIONS, json={"prompt": "a", field: value})
                assert error_of(refusal)["param"] == field
        assert metric(one_seat, "num_requests_running") == 1
        events = (json.loads(line[6:]) for line in response if line.startswith(b"data: "))
        assert joined_text(islice(events, 300)).startswith(expected.rstrip("\ufffd"))
        response.close()


@pytest.mark.parametrize("group", [{"n": 3}, {"best_of": 3}, {"n": 2, "use_beam_search": True}])
def test_a_disconnect_aborts_a_whole_group(group):
    with endless_server() as server:
        body = ENDLESS | group | {"prompt": "Hello", "max_tokens": 50_000}
        with send_without_reading(server, COMPLETIONS, **body):
            wait_until(lambda: metric(server, "iteration_tokens_total_count") > 9, "some steps")
        wait_until_idle(server)
        wait_until(lambda: metric(server, "request_params_n_count") == 1, "the request's end")
        assert metric(server, "request_success_total", finished_reason="length") == 0


def test_a_queued_stream_gets_its_headers_and_comments(one_seat):
    body = {"messages": HELLO, "max_tokens": 2, "stream": True}
    with take_the_seat(one_seat) as seat, send_without_reading(one_seat, CHAT, **body) as waiting:
        response = response_on(waiting)
        assert response.status == 200
        assert [response.readline() for _ in range(4)] == [b": keep-alive\n", b"\n"] * 2
        seat.close()
        assert parse_events(response.read().decode())[-1]["choices"][0]["finish_reason"]


def test_a_full_queue_is_a_503_and_admits_all_choices_or_none(one_seat):
    with take_the_seat(one_seat):
        response = one_seat.http.post(COMPLETIONS, json={"prompt": "a", "n": 3, "stream": True})
        assert error_of(response, 503)["type"] == "ServiceUnavailableError"
        assert response.headers["retry-after"] == "1"
        assert metric(one_seat, "admission_rejections_total", reason="queue_full") == 1
        wait_for_metric(one_seat, "num_requests_waiting", 0)
        assert one_seat.http.get("/health").status_code == 200
    wait_until_idle(one_seat)
    assert len(post(one_seat, COMPLETIONS, prompt="a", n=3)["choices"]) == 3
    assert error_of(one_seat.http.post(COMPLETIONS, json={"prompt": "a", "n": 4}))["param"] == "n"


def test_every_api_says_when_to_retry_and_then_that_the_server_is_leaving():
    flags = ["--max-num-seqs", 1, "--max-num-queued-reqs", 1, "--shutdown-timeout", 600]
    with endless_server(*flags) as server, take_the_seat(server):
        for path, body in EVERY_API.items():
            response = server.http.post(path, json=body)
            assert (response.status_code, response.headers.get("retry-after")) == (503, "1"), path
            assert "--max-num-queued-reqs" in response.json()["error"]["message"]

        def is_refused(path):
            response = server.http.post(path, json=EVERY_API[path])
            return response.status_code == 503 and "shutting down" in response.text

        server.process.terminate()
        wait_until(lambda: is_refused(COMPLETIONS), "the drain")
        assert [path for path in EVERY_API if not is_refused(path)] == []


def test_probes_answer_while_the_model_is_busy_and_the_queue_full():
    """The first prompt outlasts the test."""
    flags = ["--max-num-queued-reqs", 32, "--threads", 1]
    with endless_server(*flags) as server, contextlib.ExitStack() as clients:
        clients.callback(server.process.kill)
        clients.enter_context(send_without_reading(server, COMPLETIONS, prompt=[7] * 300_000))
        wait_until(lambda: server.http.get("/load").json()["server_load"] == 1, "the request")
        for _ in range(31):
            clients.enter_context(send_without_reading(server, COMPLETIONS, prompt="a", **ENDLESS))
        wait_until(lambda: server.http.get("/load").json()["server_load"] == 32, "a full queue")
        assert server.http.post(COMPLETIONS, json={"prompt": "a"}).status_code == 503
        assert server.http.get("/health").status_code == 200
        assert metric(server, "admission_rejections_total", reason="queue_full") == 1


def test_a_lower_priority_value_runs_first():
    with (
        endless_server("--max-num-seqs", 1, "--scheduling-policy", "priority") as server,
        take_the_seat(server) as seat,
        send_without_reading(server, COMPLETIONS, prompt="a", priority=2, **ENDLESS),
        send_without_reading(server, COMPLETIONS, prompt="b", priority=1) as urgent,
    ):
        wait_for_metric(server, "num_requests_waiting", 2)
        seat.close()
        assert response_on(urgent).status == 200


def test_a_slow_reader_holds_up_nobody_and_loses_nothing(start_server):
    server = start_server(TINY_LLAMA, "--stream-buffer-bytes", 1000, "--max-logprobs", 100)
    # About 12 MB, which is more than the sockets' buffers hold.
    body = {
        "messages": HELLO,
        "temperature": 0,
        "max_tokens": 2000,
        "ignore_eos": True,
        "logprobs": True,
        "top_logprobs": 100,
    }
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        reader.connect(("127.0.0.1", server.port))
        reader.sendall(request_bytes(CHAT, body | {"stream": True}))
        wait_for_metric(server, "request_success_total", 1, finished_reason="length")
        expected = post(server, CHAT, **body)["choices"][0]["logprobs"]["content"]
        _, *chunks = parse_events(response_on(reader).read().decode())
    assert len(chunks) < 2000
    assert [
        entry for chunk in chunks for entry in chunk["choices"][0]["logprobs"]["content"]
    ] == expected


def test_a_client_that_stops_reading_is_dropped_and_its_request_aborted():
    body = {"messages": HELLO, "stream": True, "logprobs": True, "top_logprobs": 300} | ENDLESS
    with (
        endless_server("--transfer-timeout", 0.2, "--max-logprobs", 300) as server,
        send_without_reading(server, CHAT, **body),
    ):
        wait_for_metric(server, "request_success_total", 1, finished_reason="abort")
        wait_until_idle(server)


def test_sigterm_refuses_new_work_and_finishes_the_rest():
    with endless_server("--max-num-seqs", 1, "--shutdown-timeout", 600) as server:
        body = {"prompt": "a", "max_tokens": 20, "ignore_eos": True, "stream": True}
        with (
            take_the_seat(server) as seat,
            send_without_reading(server, COMPLETIONS, **body) as waiting,
        ):
            response = response_on(waiting)
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: server.http.get("/health").status_code == 503, "the drain")
            assert (
                "shutting down"
                in error_of(server.http.post(COMPLETIONS, json=body), 503)["message"]
            )
            seat.close()
            chunks = parse_events(response.read().decode())
        assert (len(chunks), chunks[-1]["choices"][0]["finish_reason"]) == (20, "length")
        assert server.process.wait(60) == 0


def test_a_drain_that_runs_out_of_time_ends_streams_cleanly():
    with endless_server("--shutdown-timeout", 0.1) as server:
        with server.http.stream(
            "POST", CHAT, json={"messages": HELLO, "stream": True, **ENDLESS}
        ) as response:
            server.process.send_signal(signal.SIGTERM)
            chunks = parse_events(response.read().decode())
        assert chunks[-1]["choices"][0]["finish_reason"] == "abort"
        assert server.process.wait(60) == 0


def test_metrics_have_the_names_that_dashboards_use(start_server):
    gauges = """num_requests_running num_requests_waiting kv_cache_usage_perc gpu_cache_usage_perc
        cache_config_info lora_requests_info"""
    counters = """prompt_tokens generation_tokens num_preemptions request_success
        prefix_cache_queries prefix_cache_hits gpu_prefix_cache_queries gpu_prefix_cache_hits
        spec_decode_num_drafts spec_decode_num_draft_tokens spec_decode_num_accepted_tokens
        spec_decode_num_accepted_tokens_per_pos admission_rejections"""
    histograms = """time_to_first_token_seconds inter_token_latency_seconds
        time_per_output_token_seconds request_time_per_output_token_seconds
        e2e_request_latency_seconds request_queue_time_seconds request_inference_time_seconds
        request_prefill_time_seconds request_decode_time_seconds request_prompt_tokens
        request_generation_tokens request_max_num_generation_tokens request_params_max_tokens
        request_params_n iteration_tokens_total"""
    expected = {
        f"vllm:{name}{suffix}"
        for names, suffix in [(gauges, ""), (counters, "_total"), (histograms, "_bucket")]
        for name in names.split()
    }
    served = {sample.name for sample in metric_samples(start_server(TINY_LLAMA, "--enable-lora"))}
    assert expected - served == set()


def test_metrics_count_what_was_served(start_server):
    server = start_server(TINY_LLAMA, *NO_SPECULATION, "--served-model-name", 'a "name"', "alias")
    prompt = list(range(100, 140))
    complete(server, prompt, max_tokens=5, ignore_eos=True)
    complete(server, prompt, logit_bias={2: 100})
    wait_until_idle(server)

    expected = {
        "prompt_tokens_total": 80,
        "generation_tokens_total": 6,
        "prefix_cache_queries_total": 80,
        "prefix_cache_hits_total": 32,
        "num_preemptions_total": 0,
        "time_to_first_token_seconds_count": 2,
        "inter_token_latency_seconds_count": 4,
        "e2e_request_latency_seconds_count": 2,
        **{
            f"request_{phase}_time_seconds_count": 2
            for phase in ["queue", "inference", "prefill", "decode"]
        },
        "request_prompt_tokens_sum": 80,
        "request_generation_tokens_sum": 6,
        "request_max_num_generation_tokens_sum": 6,
        "request_params_max_tokens_sum": 5 + 16,
        "request_params_n_sum": 2,
        "iteration_tokens_total_sum": 40 + 4 + 8,
    }
    assert {name: metric(server, name) for name in expected} == expected
    for reason, count in {"length": 1, "stop": 1, "abort": 0}.items():
        assert metric(server, "request_success_total", finished_reason=reason) == count
    assert metric(server, "cache_config_info", block_size="16") == 1

    samples = metric_samples(server)
    assert {(sample.labels["model_name"], sample.labels["engine"]) for sample in samples} == {
        ('a "name"', "0")
    }
    # Dashboards match a bucket's bound as text, so it must be spelled as Python spells it.
    bounds = [
        sample.labels["le"]
        for sample in samples
        if sample.name == "vllm:e2e_request_latency_seconds_bucket"
    ]
    assert bounds[:5] == ["0.3", "0.5", "0.8", "1.0", "1.5"]
