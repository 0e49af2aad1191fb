"""Reading a repository's files, and loading and unloading while the server runs."""

import json
import os
import re
import shutil
from pathlib import Path

import grpc
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from api_client import ENDLESS
from harness import TINY_LLAMA, wait_until
from triton_harness import CONFIG, LONG_CONTEXT, failure_to_start, text_of, write_model

EXPLICIT = "--model-control-mode=explicit"
AS_THE_GUIDE_PRINTS_IT = f"""{{
        "model": "{TINY_LLAMA}",
        "device_group": [0,1,2,3,4], # device_id for execution
        "max_num_seqs": 16, # Decode batch size
        "max_model_len": 256, # Max Context length
        "max_seq_len_to_capture": 128, # Sequence length
        "quantization": "mxfp6", # Quantization
        "kv_cache_dtype": "mxint8", # KV cache compression
        "disable_log_requests": "true",
        "device": "qaic"
    }}
"""


def context_of(server, name):
    return server.openai.http.get(f"/v1/models/{name}").json()["max_model_len"]


def control(server, action, name, **body):
    return server.http.post(f"/v2/repository/models/{name}/{action}", json=body)


def test_files_load_as_people_save_them(start_triton, tmp_path):
    text = AS_THE_GUIDE_PRINTS_IT
    forms = {
        "plain": (text, "utf-8", "\n"),
        "marked": (text, "utf-8-sig", "\n"),
        "windows": (text, "utf-8-sig", "\r\n"),
        "wide": (text, "utf-16", "\r\n"),
        "comma": (text.replace('"qaic"', '"qaic", // the last'), "utf-8", "\n"),
    }
    for name, (content, encoding, newline) in forms.items():
        write_model(tmp_path, name).write_text(content, encoding, newline=newline)
        (tmp_path / name / "config.pbtxt").write_text(f"# A\n{CONFIG}", encoding, newline=newline)
    (tmp_path / ".git").mkdir()
    (tmp_path / "plain/client.py").touch()
    server = start_triton(env={"VLLM_QAIC_NUM_CORES": 1})
    assert {context_of(server, name) for name in forms} == {256}
    assert len({server.generate(name, "Hi")["text_output"] for name in forms}) == 1
    assert server.log.count("It runs on the CPU, with 1 thread ") == len(forms)
    assert "Ignoring --device: no meaning here, as the model runs on the CPU" in server.log
    assert "KV cache: mxint8" in server.log
    assert "VLLM_QAIC_NUM_CORES" not in server.log


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("1/model.json", '{\n"max_model_lem": 1}', "line 2, key 'max_model_lem'.*did you mean"),
        ("1/model.json", '{"model": "a",\n\n"dtype": "owl"}', "line 3, key 'dtype': .*choose"),
        ("1/model.json", '{\n"max_num_seqs": <decode_bsz>}', "line 2, key 'max_num_seqs'.*<place"),
        ("1/model.json", '{\n"api_key": "k"}', "line 2, key 'api_key': .*command line"),
        ("1/model.json", '{\n"model": "/no/such"}', "line 2, key 'model': .*/no/such"),
        ("1/model.json", '{"model": "a",\n"middleware": "m"}', "line 2, key 'middleware': .*not"),
        ("1/model.json", "{}", "the key 'model' is missing"),
        ("1/model.json", "", "is empty"),
        ("1/model.json", None, "No such file"),
        ("1/multi_lora.json", '{\n"poet": 5}', "line 2, key 'poet': .*path"),
        ("1/multi_lora.json", '{\n"poet": "/no/such"}', "line 2, key 'poet': .*/no/such"),
        ("1/multi_lora.json", None, "which holds"),
        ("config.pbtxt", '\nbakend: "vllm"', 'line 2, .*no field named "bakend"'),
        ("config.pbtxt", "\ninstance_group {kind: OWL}", "line 2, .*kind"),
        ("config.pbtxt", '\n\nbackend: "onnxruntime"', "line 3, key 'backend'"),
        ("config.pbtxt", 'name: "bee"', "line 1, key 'name': it must be \"owl\""),
        ("config.pbtxt", "max_batch_size: 8", "line 1, key 'max_batch_size'"),
        ("config.pbtxt", "version_policy {specific {versions: 2}}", "line 1, key .*version 2"),
    ],
)
def test_a_broken_folder_is_reported_with_file_line_and_key(tmp_path, file, text, message):
    write_model(tmp_path, "owl", enable_lora="lora" in file)
    path = tmp_path / "owl" / file
    path.unlink(missing_ok=True) if text is None else path.write_text(text)
    assert re.search(f"{re.escape(str(path))}.*{message}", failure_to_start(tmp_path))


def test_a_misplaced_repository_is_explained(tmp_path):
    assert "No such file" in failure_to_start(tmp_path / "none")
    assert "not a local folder" in failure_to_start("s3://models")
    write_model(tmp_path, "owl")
    assert "name the folder that holds it" in failure_to_start(tmp_path / "owl")
    assert "have the same name" in failure_to_start(tmp_path, "--model-store", tmp_path)
    assert "has no model 'bee'" in failure_to_start(tmp_path, EXPLICIT, "--load-model=bee")
    (tmp_path / "owl/1").rename(tmp_path / "owl/01")
    assert "no version folder" in failure_to_start(tmp_path)


@pytest.mark.parametrize(("strict", "status"), [("true", 400), ("false", 200)])
def test_the_others_serve_beside_a_broken_model(start_triton, tmp_path, strict, status):
    write_model(tmp_path, "broken", dtype="owl")
    write_model(tmp_path, "sound")
    server = start_triton("--exit-on-error=false", "--strict-readiness", strict)
    assert server.generate("sound", "Hi")["text_output"].startswith("Hi")
    assert server.index() == {"broken": "UNAVAILABLE", "sound": "READY"}
    place = "broken/1/model.json, line 3, key 'dtype'"
    assert place in server.log
    assert place in server.http.post("/v2/models/broken/generate", json={}).json()["error"]
    assert server.http.get("/v2/health/ready").status_code == status


def test_the_policy_chooses_the_versions(start_triton, tmp_path):
    policies = {
        "usual": ("", ["10"]),
        "two": ("version_policy { latest { num_versions: 2 } }", ["2", "10"]),
        "all": ("version_policy: { all: {} }", ["1", "2", "10"]),
        "named": ("version_policy { specific { versions: [1] } }", ["1"]),
    }
    for name, (config, _) in policies.items():
        for version in (1, 2, 10):
            write_model(tmp_path, name, version, config, max_model_len=100 + version)
    server = start_triton()
    for name, (_, versions) in policies.items():
        assert server.http.get(f"/v2/models/{name}").json()["versions"] == versions
        assert context_of(server, name) == 100 + int(versions[-1])
    assert server.generate("all", "Hi")["model_version"] == "10"
    assert server.generate("all/versions/2", "Hi")["model_version"] == "2"


def test_models_load_reload_and_unload_on_request(start_triton, tmp_path):
    for name in "abc":
        write_model(tmp_path, name, max_model_len=100)
    server = start_triton(EXPLICIT, "--load-model=a", "--load-model", "b", "--max-num-seqs=7")
    assert server.index() == {"a": "READY", "b": "READY", "c": None}
    assert "7 sequences at once" in server.log
    with server.grpc() as client:
        write_model(tmp_path, "new")
        client.load_model("new")
        client.load_model("new")
        client.unload_model("b")
        assert not client.is_model_ready("b")
        server.wait_for_log("Unloaded 'b'")
        assert server.log.count("Loading 'new'") == 1
        assert server.over_grpc("new", "Hi") == server.over_grpc("a", "Hi")

        write_model(tmp_path, "a", max_model_len="long")
        with pytest.raises(InferenceServerException, match="line 3, key 'max_model_len'"):
            client.load_model("a")
        assert context_of(server, "a") == 100
        write_model(tmp_path, "a", max_model_len=200)
        client.load_model("a", config=json.dumps({"parameters": {"k": {"string_value": "v"}}}))
        assert context_of(server, "a") == 200
        assert client.get_model_config("a").config.parameters["k"].string_value == "v"
        with pytest.raises(InferenceServerException, match="'config' may have at most"):
            client.load_model("c", config=json.dumps({"input": [{}] * 100_000}))
        with pytest.raises(InferenceServerException, match="cannot bring a model's files"):
            client.load_model("c", config="{}", files={"file:1/model.json": b"{}"})
    ready = server.http.post("/v2/repository/index", json={"ready": True}).json()
    assert [entry["name"] for entry in ready] == ["a", "new"]
    assert server.http.get("/v2/health/ready").status_code == 200


def test_a_name_cannot_reach_outside_the_repository(start_triton, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    write_model(outside, "owl")
    write_model(tmp_path, "inside")
    server = start_triton(EXPLICIT)
    names = [f"../{outside.name}/owl", str(outside / "owl"), "inside/../inside", "..", "inside\0"]
    with server.grpc() as client:
        for name in names:
            with pytest.raises(InferenceServerException, match=r"NOT_FOUND.*has no model"):
                client.load_model(name)
            escaped = "".join(f"%{byte:02x}" for byte in name.encode())
            assert control(server, "load", escaped).status_code == 404
    assert server.index() == {"inside": None}


def test_an_unload_lets_running_requests_finish(start_triton, tmp_path):
    write_model(tmp_path, "leaving", **LONG_CONTEXT)
    write_model(tmp_path, "staying")
    server = start_triton(EXPLICIT, "--load-model=*")
    switches = {"text_input": "Hi", "stream": True, "return_num_output_tokens": True}
    with server.stream() as holder, server.stream() as stream:
        holder.send("leaving", text_input="Hi", sampling_parameters=ENDLESS)
        server.wait_for_running("leaving", 1)
        stream.send("leaving", sampling_parameters=ENDLESS | {"max_tokens": 1000}, **switches)
        results = [stream.receive()]
        assert control(server, "unload", "leaving").status_code == 200
        assert server.http.post("/v2/models/leaving/generate", json={}).status_code == 404
        assert server.generate("staying", "Hi")["text_output"]
        results += stream.receive_to_end()
        assert sum(result.as_numpy("num_output_tokens")[0] for result in results) == 1000
        assert server.index()["leaving"] == "UNLOADING"
    wait_until(lambda: server.index()["leaving"] == "UNAVAILABLE", "the unload")


def test_a_model_that_is_leaving_holds_up_no_other_change(start_triton, tmp_path):
    write_model(tmp_path, "a", **LONG_CONTEXT, kv_cache_memory_bytes="500M")
    write_model(tmp_path, "b")
    server = start_triton(EXPLICIT, "--load-model=a")
    with server.stream() as holder, server.grpc() as client:
        holder.send("a", text_input="Hi", sampling_parameters=ENDLESS)
        server.wait_for_running("a", 1)
        client.load_model("a", config="{}", client_timeout=30)
        client.unload_model("a", client_timeout=30)
        client.load_model("b", client_timeout=30)
        assert server.index() == {"a": "UNLOADING", "b": "READY"}
        client.unload_model("b", client_timeout=30)
        client.load_model("a", client_timeout=30)
    wait_until(lambda: server.log.count("Unloaded 'a'") == 2, "both unloads")
    assert server.index()["a"] == "READY"


def test_only_so_many_loads_wait_their_turn(start_triton, tmp_path):
    file = write_model(tmp_path, "owl")
    text = file.read_text()
    file.unlink()
    os.mkfifo(file)  # The first load waits for its text.
    server = start_triton(EXPLICIT)
    with grpc.insecure_channel(server.grpc_address) as channel:
        load = service_pb2_grpc.GRPCInferenceServiceStub(channel).RepositoryModelLoad
        first = load.future(service_pb2.RepositoryModelLoadRequest(model_name="owl"))
        wait_until(lambda: server.index() == {"owl": "LOADING"}, "the first load")
        large = service_pb2.RepositoryModelLoadRequest(model_name="x" * (1 << 20))
        others = [load.future(large) for _ in range(20)]
        wait_until(lambda: any(call.done() for call in others), "a refusal")
        file.write_text(text)
        codes = {call.code().name for call in others}
        assert (first.code().name, codes) == ("OK", {"NOT_FOUND", "UNAVAILABLE"})


def test_no_request_fails_while_its_model_reloads(start_triton, tmp_path):
    write_model(tmp_path, "owl")
    server = start_triton(EXPLICIT, "--load-model=owl")
    expected = server.over_grpc("owl", "Hi")
    with server.stream() as stream:
        for _ in range(5):
            for _ in range(100):
                stream.send("owl", text_input="Hi", sampling_parameters={"temperature": 0})
            assert control(server, "load", "owl", parameters={"config": "{}"}).status_code == 200
        assert {text_of(stream.receive()) for _ in range(500)} == {expected}


def test_models_share_the_threads_and_the_memory(start_triton, tmp_path, tmp_path_factory):
    system = tmp_path_factory.mktemp("system")
    (system / "sys/fs/cgroup").mkdir(parents=True)
    (system / "sys/fs/cgroup/memory.max").write_text(str(1 << 30))
    # 100 MB of weights.
    large = {"load_format": "dummy", "hf_overrides": {"intermediate_size": 131072}}
    write_model(tmp_path, "a")
    write_model(tmp_path, "b")
    write_model(tmp_path, "c", max_num_batched_tokens=1, **large)
    flags = [EXPLICIT, "--load-model=a", "--load-model=b", "--threads=3"]
    server = start_triton(*flags, env={"TOKENMILL_SYSTEM_ROOT": system})
    process = Path(f"/proc/{server.process.pid}")

    def resident_megabytes():
        return int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1]) / 1000

    before = resident_megabytes()
    assert control(server, "load", "c").status_code == 200
    server.generate("c", "Hi", max_tokens=1)
    assert resident_megabytes() > before + 80
    threads = [name.read_text() for name in process.glob("task/*/comm")]
    assert (threads.count("engine\n"), threads.count("compute\n")) == (3, 2)
    server.wait_for_log("The model 'c' is ready")
    a, b, c = map(float, re.findall(r"and up to ([\d.]+) MiB", server.log))
    assert a == pytest.approx(b, rel=0.01)
    assert c > a + 80
    assert a + b + c < 0.9 * 1024

    write_model(tmp_path, "d", kv_cache_memory_bytes="500M")
    assert "the other models have been given" in control(server, "load", "d").json()["error"]
    assert control(server, "unload", "c").status_code == 200
    server.wait_for_log("Unloaded 'c'")
    assert resident_megabytes() < before + 20
    assert control(server, "unload", "b").status_code == 200
    assert control(server, "load", "d").status_code == 200


def test_a_split_model_serves_and_its_ranks_end_with_it(start_triton, tmp_path):
    write_model(tmp_path, "split", tensor_parallel_size=2)
    server = start_triton(EXPLICIT, "--load-model=split")

    def children():
        files = Path(f"/proc/{server.process.pid}/task").glob("*/children")
        return "".join(file.read_text() for file in files).split()

    first = server.over_grpc("split", "Hi")
    assert len(children()) == 1
    assert control(server, "unload", "split").status_code == 200
    server.wait_for_log("Unloaded 'split'")
    assert children() == []
    assert control(server, "load", "split").status_code == 200
    assert server.over_grpc("split", "Hi") == first
    assert server.stop() == 0


def test_poll_mode_follows_the_folders(start_triton, tmp_path):
    write_model(tmp_path, "a")
    server = start_triton("--model-control-mode=poll", "--repository-poll-secs=0.05")
    write_model(tmp_path, "b")
    shutil.rmtree(tmp_path / "a")
    wait_until(lambda: server.index() == {"b": "READY"}, "the changes")
    write_model(tmp_path, "b", version=2)
    wait_until(lambda: server.generate("b", "Hi")["model_version"] == "2", "the new version")
