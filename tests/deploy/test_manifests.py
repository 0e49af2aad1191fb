"""The Kubernetes and KServe manifests fit their APIs, and start the real program."""

import importlib
import importlib.util
import re
import sys

import pytest
import yaml
from kubernetes.client import models as kubernetes_models

from harness import ROOT, TINY_LLAMA

MANIFESTS = {
    "kubernetes/deployment.yaml": ("apps/v1", "V1Deployment"),
    "kubernetes/service.yaml": ("v1", "V1Service"),
    "kserve/serving-runtime.yaml": ("serving.kserve.io/v1alpha1", "V1alpha1ServingRuntime"),
    "kserve/inference-service.yaml": ("serving.kserve.io/v1beta1", "V1beta1InferenceService"),
}
DEPLOYMENT, SERVICE, RUNTIME, INFERENCE_SERVICE = MANIFESTS
# The models type a port that may be a name or a number as "object", and a quantity as a string.
SCALARS = {
    "str": [str],
    "int": [int],
    "bool": [bool],
    "object": [int, str],
    "ResourceQuantity": [str],
}


def text_of(name):
    return (ROOT / "deploy" / name).read_text()


def load(name):
    return yaml.safe_load(text_of(name))


@pytest.fixture(scope="module")
def validate():
    # kserve/__init__.py imports its whole server, whose dependencies are not installed.
    sys.modules["kserve"] = importlib.util.module_from_spec(importlib.util.find_spec("kserve"))
    kserve_models = importlib.import_module("kserve.models")

    def build(value, kind, path):
        """The clients' own readers drop unknown fields or convert types, so this one is strict."""
        if kind in SCALARS:
            if type(value) not in SCALARS[kind]:
                raise ValueError(f"{path} must be {kind}")
            return value
        if items := re.fullmatch(r"[Ll]ist\[(.+)]", kind):
            if not isinstance(value, list):
                raise ValueError(f"{path} must be a list")
            return [build(item, items[1], f"{path}[]") for item in value]
        if not isinstance(value, dict):
            raise ValueError(f"{path} must be a mapping")
        if items := re.fullmatch(r"[Dd]ict[(\[]str, (.+)[)\]]", kind):
            return {key: build(item, items[1], f"{path}.{key}") for key, item in value.items()}
        model = getattr(kubernetes_models, kind, None) or getattr(kserve_models, kind)
        attributes = {key: name for name, key in model.attribute_map.items()}
        fields = {}
        for key, item in value.items():
            if key not in attributes:
                raise ValueError(f"{path}.{key} is unknown")
            name = attributes[key]
            fields[name] = build(item, model.openapi_types[name], f"{path}.{key}")
        return model(**fields)  # It checks that the required fields are there.

    yield lambda name, manifest: build(manifest, MANIFESTS[name][1], "")
    del sys.modules["kserve"]


def test_every_manifest_is_listed():
    found = {f"{path.parent.name}/{path.name}" for path in (ROOT / "deploy").glob("k*/*")}
    assert found == set(MANIFESTS)


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_fits_its_model(validate, name):
    model = validate(name, load(name))
    version = model.api_version.split("/")[-1].capitalize()
    assert (model.api_version, version + model.kind) == MANIFESTS[name]


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        (DEPLOYMENT, "livenessProbe", "livelinessProbe", "livelinessProbe is unknown"),
        (DEPLOYMENT, "replicas: 1", 'replicas: "1"', "replicas must be int"),
        (DEPLOYMENT, "[ALL]", "ALL", "drop must be a list"),
        (DEPLOYMENT, "mountPath: /tmp", "readOnly: true", "mount_?[pP]ath"),
        (SERVICE, "targetPort", "target_port", "target_port is unknown"),
        (RUNTIME, 'port: "8080"', "port: 8080", "port must be str"),
        (RUNTIME, "autoSelect: false", "autoSelect: 0", "autoSelect must be bool"),
        (INFERENCE_SERVICE, "storageUri", "storageURI", "storageURI is unknown"),
    ],
)
def test_a_mistake_is_found(validate, name, right, wrong, message):
    with pytest.raises(ValueError, match=message):
        validate(name, yaml.safe_load(text_of(name).replace(right, wrong)))


def flag(arguments, name):
    return [text.removeprefix(f"{name}=") for text in arguments if text.startswith(f"{name}=")][-1]


def shutdown_seconds(arguments):
    return int(flag(arguments, "--shutdown-delay")) + int(flag(arguments, "--shutdown-timeout")) + 3


def assert_probes_pass(server, container):
    [port] = container["ports"]
    assert port["containerPort"] == int(flag(container["args"], "--port"))
    probes = [value["httpGet"] for key, value in container.items() if key.endswith("Probe")]
    assert probes
    for probe in probes:
        assert probe["port"] in (port.get("name"), port["containerPort"])
        assert server.http.get(probe["path"]).status_code == 200


def test_the_service_reaches_the_deployment():
    deployment, service = load(DEPLOYMENT)["spec"], load(SERVICE)["spec"]
    labels = deployment["template"]["metadata"]["labels"]
    assert service["selector"] == deployment["selector"]["matchLabels"] == labels
    [container] = deployment["template"]["spec"]["containers"]
    assert service["ports"][0]["targetPort"] == container["ports"][0]["name"]


def test_the_deployment_starts_a_guarded_server_whose_probes_pass(start_server):
    pod = load(DEPLOYMENT)["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert pod["terminationGracePeriodSeconds"] >= shutdown_seconds(container["args"])

    secrets = {entry["name"]: "sesame" for entry in container["env"]}
    # What Kubernetes sets in every pod, for Services with these names.
    links = dict.fromkeys(["TOKENMILL_PORT", "VLLM_PORT"], "tcp://127.0.0.1:8000")
    local = (f"--model={TINY_LLAMA}", "--shutdown-delay=0")
    server = start_server(*container["args"], *local, env=secrets | links)
    assert_probes_pass(server, container)
    assert server.http.get("/v1/models").status_code == 401
    assert server.http.get("/v1/models", headers={"x-api-key": "sesame"}).status_code == 200


def test_the_inference_service_starts_a_server_that_takes_tools(start_server, copy_model):
    runtime, service = load(RUNTIME), load(INFERENCE_SERVICE)
    [container] = runtime["spec"]["containers"]
    model = service["spec"]["predictor"]["model"]
    assert model["runtime"] == runtime["metadata"]["name"]
    assert model["modelFormat"]["name"] == runtime["spec"]["supportedModelFormats"][0]["name"]
    assert shutdown_seconds(container["args"]) <= 30

    name, folder = service["metadata"]["name"], copy_model(max_position_embeddings=16384)
    arguments = [
        text.replace("{{.Name}}", name)
        .replace("/mnt/models", str(folder))
        .replace("/app/data/template", str(ROOT / "templates"))
        for text in container["args"] + model["args"]
    ]
    server = start_server(*arguments, "--shutdown-delay=0")
    assert_probes_pass(server, container)
    chat = {
        "model": name,
        "messages": [{"role": "user", "content": "Hello"}],
        "tools": [{"type": "function", "function": {"name": "lamp"}}],
        "max_tokens": 2,
    }
    assert server.http.post("/v1/chat/completions", json=chat).json()["model"] == name
