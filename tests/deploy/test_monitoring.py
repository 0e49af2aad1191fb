"""A real Prometheus scrapes a real server, and evaluates the alerts and the dashboard."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from api_client import post
from harness import ROOT, TINY_LLAMA, Server, free_port, wait_until

FOLDER = ROOT / "deploy/prometheus"
CASES = Path(__file__).with_name("alert_cases.yml")
ALERTS = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())


def program(name):
    """scripts/test puts it beside the tests' Python."""
    found = shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    assert found, f"{name} is missing: run scripts/test"
    return found


def promtool(*arguments):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


class Prometheus:
    """Runs the project's config, with another target and shorter intervals."""

    def __init__(self, server, folder):
        config = (FOLDER / "prometheus.yml").read_text().replace("15s", "500ms")
        (folder / "prometheus.yml").write_text(config.replace(":8000", f":{server.port}"))
        shutil.copy(FOLDER / "alerts.yml", folder)
        address = f"127.0.0.1:{free_port()}"
        self.http = httpx.Client(base_url=f"http://{address}/api/v1", timeout=60, trust_env=False)
        self.process = subprocess.Popen(
            [
                program("prometheus"),
                f"--config.file={folder}/prometheus.yml",
                f"--storage.tsdb.path={folder}/data",
                f"--web.listen-address={address}",
                "--log.level=warn",
            ]
        )

    def get(self, path, **parameters):
        response = self.http.get(path, params=parameters)
        assert response.status_code == 200, response.text
        return response.json()["data"]

    def values(self, query):
        return [float(row["value"][1]) for row in self.get("/query", query=query)["result"]]

    def has_scraped(self):
        assert self.process.poll() is None
        try:
            return self.values("up") == [1]
        except (httpx.TransportError, AssertionError):
            return False

    def stop(self):
        self.http.close()
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with Server(TINY_LLAMA, "--served-model-name", "tiny") as server:
        prometheus = Prometheus(server, tmp_path_factory.mktemp("prometheus"))
        try:
            wait_until(prometheus.has_scraped, "the first scrape")
            for _ in range(2):
                post(server, "/v1/completions", prompt=[70] * 40, max_tokens=8, ignore_eos=True)
            finished = "vllm:e2e_request_latency_seconds_count"
            wait_until(lambda: prometheus.values(finished) == [2], "a scrape of both requests")
            yield prometheus
        finally:
            prometheus.stop()


def test_the_config_is_valid():
    promtool("check", "config", FOLDER / "prometheus.yml")


def test_each_alert_fires_on_its_trouble_and_not_short_of_it():
    assert set(re.findall(r'alertname="(\w+)"', CASES.read_text())) == {a["alert"] for a in ALERTS}
    promtool("test", "rules", CASES)


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_an_alert_measures_something_that_the_server_reports(prometheus, alert):
    measure, _, _threshold = alert["expr"].rsplit(" ", 2)
    [value] = prometheus.values(measure)
    assert math.isfinite(value)


def test_prometheus_evaluates_every_alert_and_none_fires(prometheus):
    def evaluated():
        rules = prometheus.get("/rules")["groups"][0]["rules"]
        return all(rule["health"] != "unknown" for rule in rules) and rules

    rules = wait_until(evaluated, "the rules to run")
    assert [rule["health"] for rule in rules] == ["ok"] * len(ALERTS)
    assert "firing" not in [rule["state"] for rule in rules]


@pytest.fixture(scope="module")
def fill_in(prometheus):
    """Replaces the dashboard's variables, with the values that Grafana would find for them."""
    values = {"__rate_interval": "5m"}

    def fill(query):
        return re.sub(r"\$(\w+)", lambda variable: values[variable[1]], query)

    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            [value] = prometheus.get(f"/label/{label}/values", **{"match[]": fill(series)})
            values[variable["name"]] = value
    return fill


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_a_panel_has_data(prometheus, fill_in, panel):
    assert panel["targets"]
    for target in panel["targets"]:
        values = prometheus.values(fill_in(target["expr"]))
        assert values, target["expr"]
        assert all(map(math.isfinite, values)), target["expr"]
