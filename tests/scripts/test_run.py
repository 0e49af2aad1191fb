"""scripts/run, on a machine that is already set up."""

import subprocess

from harness import ROOT


def test_two_runs_at_once_print_only_the_programs_output(tmp_path):
    command = [ROOT / "scripts/run", "--version"]
    runs = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(2)]
    for run in runs:
        assert run.communicate()[0].split()[:-1] == [b"tokenmill"]
        assert run.returncode == 0


def test_relative_paths_and_the_exit_status_are_kept(tmp_path):
    (tmp_path / "my options.yaml").write_text("prot: 1")
    (tmp_path / "link").symlink_to(ROOT / "scripts/run")
    command = ["./link", "serve", "--config", "my options.yaml"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert "my options.yaml, line 1: unknown option --prot" in result.stderr


def test_missing_packages_are_found():
    wanted = ["bash", "no-such | bash (>= 4)", "no-such", "bash (>= 999) | no-such"]
    script = 'set -eu; source scripts/lib/setup.sh; missing_packages "$@"'
    output = subprocess.check_output(["bash", "-c", script, "-", *wanted], cwd=ROOT, text=True)
    assert output.splitlines() == wanted[2:]
