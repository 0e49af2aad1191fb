"""`tokenmill run-batch`: every line gets its row, whatever happens."""

import http.server
import json
import signal
import subprocess
import threading
from pathlib import Path

import httpx
import pytest

from api_client import CHAT, COMPLETIONS, ENDLESS, HELLO, post
from harness import TINY_LLAMA, TOKENMILL, environment, free_port, run_tokenmill, wait_until

GREEDY = {"temperature": 0, "max_tokens": 4}
MODEL = ("--model", TINY_LLAMA, "--served-model-name", "tiny")


def line(custom_id, url=COMPLETIONS, **body):
    body = body or {"prompt": f"Hello {custom_id}"} | GREEDY
    request = {"custom_id": custom_id, "method": "POST", "url": url, "body": body}
    return json.dumps(request, ensure_ascii=False)


def rows_of(text):
    return [json.loads(row) for row in text.split("\n")[:-1]]


def outcomes(rows):
    return [(row["custom_id"], row["response"]["status_code"]) for row in rows]


@pytest.fixture
def files(tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text(line("a") + "\n")
    return source, tmp_path / "out.jsonl"


def run_batch(source, target, *arguments):
    return run_tokenmill("run-batch", "-i", source, "-o", target, *MODEL, *arguments)


def answered(source, target, *arguments):
    result = run_batch(source, target, *arguments)
    assert result.returncode == 0, result.stderr
    return rows_of(target.read_text())


def test_rows_are_the_servers_answers_in_the_order_of_the_lines(tiny_server, files):
    requests = [
        (CHAT, {"messages": HELLO, "temperature": 0, "max_tokens": 100}, "choices"),
        (COMPLETIONS, {"prompt": ["Owls", "café"], "logprobs": 1} | GREEDY, "choices"),
        ("/v1/messages", {"messages": HELLO} | GREEDY, "content"),
        ("/tokenize", {"prompt": "Hello"}, "tokens"),
    ]
    files[0].write_text("\n".join(line(url, url, **body) for url, body, _ in requests))
    for row, (url, body, key) in zip(answered(*files), requests, strict=True):
        assert (row["custom_id"], row["error"]) == (url, None)
        assert row["response"]["body"][key] == post(tiny_server, url, **body)[key]


def test_a_bad_line_gets_its_own_error_and_the_others_run(files):
    lines = [
        (b'{"custom_id": "cut", "url', None, 400, "JSON"),
        (b"[1]", None, 400, "object"),
        (b'{"url": "/tokenize", "body": {}}', None, 400, "custom_id"),
        (line("café").encode("latin-1"), None, 400, "UTF-8"),
        (line("get").replace("POST", "GET").encode(), "get", 400, "POST"),
        (line("admin", "/reset_prefix_cache").encode(), "admin", 404, "/reset_prefix_cache"),
        (line("stream", prompt="a", stream=True).encode(), "stream", 400, "body.stream"),
        (line("model", prompt="a", model="owl").encode(), "model", 404, "owl"),
        (line("range", prompt="a", top_p=2).encode(), "range", 400, "top_p"),
    ]
    files[0].write_bytes(b"\n\n".join([*(text for text, *_ in lines), line(7).encode()]))
    *bad, good = answered(*files)
    assert outcomes([good]) == [(7, 200)]
    for index, (row, (_, custom_id, status, cause)) in enumerate(zip(bad, lines, strict=True)):
        assert outcomes([row]) == [(custom_id, status)]
        assert row["error"]["line"] == 2 * index + 1
        assert cause in row["error"]["message"]
        assert row["error"]["error"] == row["response"]["body"]["error"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_read(files, encoding):
    files[0].write_bytes(f"{line('café')}\r\n{line('b')}\r\n\r\n".encode(encoding))
    assert outcomes(answered(*files)) == [("café", 200), ("b", 200)]


@pytest.mark.parametrize(
    "text", [f"[\n  {line('a')},\n  {line('b')}\n]\n", f"{line('a')}\r{line('b')}\r"]
)
def test_a_json_list_and_old_line_ends_are_read(files, text):
    files[0].write_bytes(text.encode())
    assert outcomes(answered(*files)) == [("a", 200), ("b", 200)]


def test_a_pooling_model_embeds_scores_and_reranks(files):
    requests = [
        line("embed", "/v1/embeddings", input=["Owls", "Ferries"]),
        line("score", "/score", text_1="Owls", text_2="Ferries"),
        line("rerank", "/v1/rerank", query="Owls", documents=["Ferries", "Owls"]),
        line("invoked", "/invocations", input=["Owls", "Ferries"]),
        line("invoked", "/invocations", text_1="Owls", text_2="Ferries"),
        line("invoked", "/invocations", query="Owls", documents=["Ferries", "Owls"]),
        line("text"),
    ]
    files[0].write_text("\n".join(requests))
    *rows, refused = answered(*files, "--runner", "pooling")
    bodies = [row["response"]["body"] for row in rows]
    results = [body.get("data") or body["results"] for body in bodies]
    (owls, ferries), (pair,), ranked = results[:3]
    cosine = sum(a * b for a, b in zip(owls["embedding"], ferries["embedding"], strict=True))
    assert pair["score"] == pytest.approx(cosine, abs=1e-5)
    assert [result["index"] for result in ranked] == [1, 0]
    assert results[3:] == results[:3]
    assert outcomes([refused]) == [("text", 400)]


def test_a_small_queue_only_slows_the_batch(files):
    files[0].write_text("\n".join(line(index) for index in range(40)))
    rows = answered(*files, "--max-num-queued-reqs", 2)
    assert outcomes(rows) == [(index, 200) for index in range(40)]


def test_an_empty_file_gives_an_empty_one(files):
    files[0].write_text("")
    assert answered(*files) == []


def test_it_works_in_a_pipe():
    command = [TOKENMILL, "run-batch", "-i", "-", "-o", "-", *MODEL]
    output = subprocess.check_output(command, input=line("a"), env=environment(), text=True)
    assert outcomes(rows_of(output)) == [("a", 200)]


def test_a_run_that_cannot_start_says_why_and_keeps_the_old_results(files, tmp_path):
    source, target = files
    target.write_text("old")
    table = tmp_path / "table.csv"
    table.write_text("id,prompt\n1,Hello\n")
    results = {
        "would overwrite the input": run_batch(source, tmp_path / "." / source.name),
        "it is a folder": run_batch(source, tmp_path),
        "cannot make the folder": run_batch(source, source / "out.jsonl"),
        "absent.jsonl": run_batch(tmp_path / "absent.jsonl", target),
        "holds no request": run_batch(table, target),
        "--max-model-len": run_batch(source, target, "--max-model-len", "1M"),
        "No space left": run_batch(source, "/dev/full"),
    }
    for cause, result in results.items():
        assert result.returncode in (1, 2)
        assert cause in result.stderr.splitlines()[-1]
    assert (target.read_text(), source.read_text()) == ("old", line("a") + "\n")


def test_ctrl_c_keeps_every_finished_answer(files):
    source, target = files
    source.write_text("\n".join([line("first"), line("slow", prompt="a", **ENDLESS), line("last")]))
    port = free_port()
    command = [
        *(TOKENMILL, "run-batch", "-i", source, "-o", target, *MODEL, "--max-model-len", "400000"),
        *("--enable-metrics", "--url", "127.0.0.1", "--port", str(port)),
    ]
    process = subprocess.Popen(command, env=environment({"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}))
    try:
        wait_until(lambda: target.exists() and target.read_text(), "the first row")
        with httpx.Client(base_url=f"http://127.0.0.1:{port}") as metrics:
            assert metrics.post(COMPLETIONS, json={}).status_code == 404
            wait_until(lambda: has_two_replies(metrics.get("/metrics").text), "the last answer")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    finally:
        process.kill()
    assert outcomes(rows_of(target.read_text())) == [("first", 200), ("slow", 503), ("last", 200)]


def has_two_replies(metrics):
    counts = (row for row in metrics.splitlines() if row.startswith("vllm:request_params_n_count"))
    return any(float(row.split()[-1]) == 2 for row in counts)


@pytest.fixture
def bucket():
    """It serves one request, and answers uploads with its `statuses` in turn."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(line("a").encode())

        def do_PUT(self):
            self.server.upload = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.send_response(self.server.statuses.pop(0))
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/file?signature=hush"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield server
        server.shutdown()


def test_urls_are_fetched_and_uploaded_to(bucket, tmp_path):
    bucket.statuses = [503, 201]
    result = run_batch(bucket.url, bucket.url, "--output-tmp-dir", tmp_path)
    assert (result.returncode, list(tmp_path.iterdir())) == (0, [])
    assert outcomes(rows_of(bucket.upload)) == [("a", 200)]
    assert "hush" not in result.stderr


def test_results_that_cannot_be_uploaded_are_kept(bucket, tmp_path):
    bucket.statuses = [403]
    result = run_batch(bucket.url, bucket.url, "--output-tmp-dir", tmp_path)
    assert result.returncode == 1
    kept = Path(result.stderr.split("The results are in ")[1].strip())
    assert outcomes(rows_of(kept.read_text())) == [("a", 200)]
