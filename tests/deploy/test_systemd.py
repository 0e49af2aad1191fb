import configparser
import shlex
import subprocess

import yaml

from harness import ROOT, TINY_LLAMA, TOKENMILL, wait_until

UNIT = ROOT / "deploy/systemd/tokenmill.service"
CONFIG = ROOT / "deploy/systemd/config.yaml"


def complaints(text, folder):
    """systemd only warns of a wrong line, so its output counts and not its status alone."""
    unit = folder / UNIT.name
    unit.write_text(text.replace("ExecStart=tokenmill", f"ExecStart={TOKENMILL}"))
    command = ["systemd-analyze", "verify", "--recursive-errors=no", unit]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return [line for line in result.stderr.splitlines() if result.returncode or UNIT.name in line]


def test_systemd_accepts_the_unit(tmp_path):
    assert complaints(UNIT.read_text(), tmp_path) == []


def test_systemd_would_find_a_mistake(tmp_path):
    mistyped = UNIT.read_text().replace("DynamicUser", "DynamicUsr")
    assert "DynamicUsr" in complaints(mistyped, tmp_path)[0]


def test_its_command_and_config_start_a_server(start_server, tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(UNIT)
    service, config = unit["Service"], yaml.safe_load(CONFIG.read_text())
    assert int(service["TimeoutStopSec"]) >= config["shutdown-timeout"] + 3

    local = tmp_path / CONFIG.name
    local.write_text(CONFIG.read_text().replace(config["model"], str(TINY_LLAMA)))
    _, *command = shlex.split(service["ExecStart"].replace("/etc/tokenmill", str(tmp_path)))
    cache = tmp_path / "cache"
    variable, value = service["Environment"].replace("%C", str(cache)).split("=")
    env = {variable: value, "HOME": None, "TOKENMILL_WEIGHT_CACHE_DIR": None}
    server = start_server(command=command, env=env)
    assert server.http.get("/v1/models").json()["data"][0]["id"] == str(TINY_LLAMA)
    wait_until(lambda: any((cache / service["CacheDirectory"]).rglob("*.weights")), "the cache")
    assert server.stop() == 0

    local.write_text("prot: 8000")
    mistaken = start_server(command=command, wait=False)
    assert mistaken.process.wait(60) == int(service["RestartPreventExitStatus"])
