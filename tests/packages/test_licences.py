"""scripts/licences.py, which gathers the licences of the libraries in a package."""

from pathlib import Path

import pytest

import licences


def test_every_crate_has_a_licence_text():
    texts = {crate.name: crate.texts for crate in licences.crates()}
    assert [name for name in texts if not texts[name]] == []
    assert b"Apache License" in texts["tokenizers"]["LICENSE"]
    assert b"K.Kosako" in texts["onig_sys"]["oniguruma/COPYING"]
    assert b"MIT" in b"".join(licences.rust_standard_library().texts.values())


def test_a_bundled_library_is_traced_to_its_package(tmp_path):
    library = next(Path("/usr/lib").glob("*-linux-gnu/libcurl.so.4")).resolve()
    (tmp_path / library.name.replace(".so", "-0123abcd.so")).touch()
    (package,) = licences.bundled_packages(tmp_path)
    assert b"Daniel Stenberg" in licences.system_package(package).texts["copyright"]

    (tmp_path / "libstray-0123abcd.so.1").touch()
    with pytest.raises(SystemExit, match=r"libstray\.so\.1, so its licence is unknown"):
        licences.bundled_packages(tmp_path)


def test_a_library_outside_the_architectures_folder_is_traced_too(tmp_path):
    library = next(Path("/usr/lib").rglob("libgloo.so.*")).resolve()
    (tmp_path / library.name.replace(".so", "-0123abcd.so")).touch()
    (package,) = licences.bundled_packages(tmp_path)
    assert package.startswith("libgloo")


def test_a_cited_licence_comes_in_full():
    assert b"Apache License" in licences.system_package("libssl-dev").texts["Apache-2.0"]


def test_nanobind_and_its_hash_table_are_covered(tmp_path):
    licences.write(list(licences.nanobind()), tmp_path)
    assert "Wenzel Jakob" in next(tmp_path.glob("nanobind-*/LICENSE")).read_text()
    assert "MIT License" in next(tmp_path.glob("robin-map-*/LICENSE")).read_text()


def test_a_library_without_a_licence_text_stops_the_build(tmp_path):
    with pytest.raises(SystemExit, match=r"stray 1\.0 comes with no licence text"):
        licences.write([licences.Library("stray", "1.0", "", {})], tmp_path)
