from pathlib import Path

import dgt
from dgt.bench import provenance


def test_two_cpu_generations_with_one_model_name_are_two_machines(tmp_path, monkeypatch):
    def describe_generation(family):
        path = tmp_path / "cpuinfo"
        path.write_text(f"cpu family\t: {family}\nmodel\t\t: 2\nmodel name\t: AMD EPYC\npower management:\n")
        monkeypatch.setattr(provenance, "CPUINFO_PATH", path)
        return provenance.describe_machine.__wrapped__()

    first, second = describe_generation(25), describe_generation(26)
    assert first["cpu"] == second["cpu"] == "AMD EPYC"
    assert (first["cpu_model"], second["cpu_model"]) == (["25", "2"], ["26", "2"])


def test_the_code_version_covers_exactly_the_files_that_can_affect_scores():
    package_directory = Path(dgt.__file__).parent
    hashed_paths = set(provenance.list_code_files())
    expected_paths = {package_directory / "bench" / name for name in ("fold.py", "splits.py")}
    for name in ("runtime", "data", "readers", "kernels", "models", "solvers", "learners"):
        package_paths = set((package_directory / name).rglob("*.py"))
        assert package_paths
        expected_paths |= package_paths
    assert hashed_paths - set(package_directory.glob("__*__.py")) == expected_paths


def test_a_method_version_covers_transitive_and_deferred_imports(write_module, tmp_path):
    write_module("import os, numpy, direct\ndef fit_model(task):\n    from deferred import GAMMA")
    write_module("import importlib, mine\nimportlib.import_module('dynamic')", "direct")
    write_module("try:\n    import not_installed\nexcept ImportError:\n    pass", "deferred")
    for name in ("dynamic", "unrelated"):
        write_module("", name)
    expected_paths = [tmp_path / f"{name}.py" for name in ("deferred", "direct", "dynamic", "mine")]
    assert provenance.list_method_files("mine") == expected_paths
