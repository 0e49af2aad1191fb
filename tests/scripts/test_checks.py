"""The project's own checks can fail."""

import json
import shutil
import subprocess
import sys

from check_includes import violations
from harness import ROOT


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_includes_point_one_way():
    assert list(violations(ROOT)) == []


def test_an_upward_include_is_found(tmp_path):
    write(
        tmp_path,
        {
            "CMakeLists.txt": "set(TOKENMILL_FOLDERS\n  low high)",
            "src/low/inner/a.h": '#include "high/b.h"\n#  include <high/b.h>\n#include "../b.h"',
            "src/high/b.h": '#include "low/inner/a.h"\n#include "high/c.h"\n#include <vector>',
            "src/stray/c.h": "",
        },
    )
    assert list(violations(tmp_path)) == [
        "src/low/inner/a.h:1: low may not include high/b.h",
        "src/low/inner/a.h:2: low may not include high/b.h",
        "src/low/inner/a.h:3: write ../b.h as a path from src/",
        "src/stray/c.h: stray is not in TOKENMILL_FOLDERS",
    ]


def test_tidy_reuses_a_pass_only_for_the_same_code_flags_and_config(tmp_path):
    config = (ROOT / ".clang-tidy").read_text()

    def tidy(clone, header, config=config):
        root = tmp_path / clone
        source = root / "src/a.cpp"
        commands = [
            {"directory": str(root), "file": str(source), "command": f"g++ {f} -o a.o -c {source}"}
            for f in (f"-I{root}/src", f"-I{root}/src -DWIDE")
        ]
        write(root, {"src/a.cpp": '#include "a.h"\n', "src/a.h": header, ".clang-tidy": config})
        write(root, {"compile_commands.json": json.dumps(commands)})
        script = [sys.executable, ROOT / "scripts/tidy.py", "--build=.", "--cache=../cache"]
        result = subprocess.run(script, cwd=root, capture_output=True, text=True)
        return result.returncode, result.stdout.splitlines()[-1].removeprefix("clang-tidy: ")

    excused = "#ifdef WIDE\nvoid BadName();  // NOLINT\n#endif\nvoid good_name();\n"
    assert tidy("first", excused) == (0, "2 passed, 0 cached, 0 failed")
    assert tidy("second", excused) == (0, "0 passed, 2 cached, 0 failed")
    assert tidy("second", excused.replace("NOLINT", "")) == (1, "0 passed, 1 cached, 1 failed")
    stricter = config.replace("FunctionCase: lower_case", "FunctionCase: UPPER_CASE")
    assert tidy("second", excused, stricter) == (1, "0 passed, 0 cached, 2 failed")


def test_a_skipped_test_fails_the_run(tmp_path):
    for name in ("conftest.py", "harness.py"):
        shutil.copy(ROOT / "tests" / name, tmp_path)
    write(tmp_path, {"test_a.py": "import pytest\ndef test_a(): pytest.skip()\ndef test_b(): pass"})
    result = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 1
    assert b"1 passed, 1 skipped" in result.stdout
