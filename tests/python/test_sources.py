"""What the package's sources promise: Python 3.9's syntax, a true stub, and the docs' examples."""

import ast
import re

from harness import ROOT, TINY_LLAMA
from tokenmill import _native

PYTHON = ROOT / "python"


def test_every_file_has_the_syntax_of_python_3_9():
    files = sorted(PYTHON.rglob("*.py"))
    assert len(files) > 20
    for file in files:
        ast.parse(file.read_text(), file, feature_version=(3, 9))


def declared(body):
    names = (getattr(getattr(node, "target", node), "id", None) for node in body)
    names = {*names, *(getattr(node, "name", None) for node in body)}
    names |= {node.targets[0].id for node in body if isinstance(node, ast.Assign)}
    return {name for name in names if name and not name.startswith("_")}


def public(namespace):
    return {name for name in vars(namespace) if not name.startswith("_")}


def test_the_stub_names_what_the_native_module_has():
    stub = ast.parse((PYTHON / "tokenmill/_native.pyi").read_text())
    assert declared(stub.body) == public(_native)
    for node in stub.body:
        if isinstance(node, ast.ClassDef) and node.name != "PoolingTask":
            assert declared(node.body) == public(getattr(_native, node.name))


def test_the_examples_of_the_manual_run(installed):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert len(blocks) >= 4
    source = re.sub(r'"(HuggingFaceTB|sentence-transformers)/.*?"', "MODEL", "\n".join(blocks))
    assert installed.run(f"MODEL = {str(TINY_LLAMA)!r}\n{source}")
