"""The GGUF fixtures, and edited copies that the `gguf` package writes."""

import gguf

from harness import ROOT

FIXTURES = ROOT / "tests/fixtures/gguf"
SPLIT_PARTS = sorted((FIXTURES / "split").glob("*.gguf"))


def fixture(name):
    return FIXTURES / name / "model.gguf"


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rewrite(source, target, changes=(), edit_tensors=lambda tensors: None):
    """In `changes`, None removes a key. `edit_tensors` gets each name's data and type."""
    reader, changes = gguf.GGUFReader(source), dict(changes)
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(target, changes.pop("general.architecture", architecture))
    for key, field in reader.fields.items():
        if key not in changes and key != "general.architecture" and not key.startswith("GGUF."):
            writer.add_key_value(key, field.contents(), *field.types)
    for key, value in changes.items():
        if key == "general.alignment":
            writer.add_custom_alignment(value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    tensors = {tensor.name: (tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    edit_tensors(tensors)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    finish(writer)
    return target
