import ast
import os
import pkgutil
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from numba.core.dispatcher import Dispatcher

import dgt
from dgt.runtime.source_stamp import find_stamped_sources

MODULE = """
from dgt.runtime.compilation import compile_cached
from .constants import FACTOR

@compile_cached
def scale_number(number):
    return FACTOR * number

print(scale_number(21), sum(scale_number.stats.cache_hits.values()))
"""


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "first" / "example"
    directory.mkdir(parents=True)
    (directory / "__init__.py").touch()
    (directory / "constants.py").write_text("FACTOR = 2\n")
    (directory / "module.py").write_text(MODULE)
    return directory


@pytest.fixture(scope="module")
def compiled_functions():
    names = [module.name for module in pkgutil.walk_packages(dgt.__path__, "dgt.")]
    values = [value for name in names for value in vars(import_module(name)).values()]
    return {value.py_func for value in values if isinstance(value, Dispatcher)}


def run_module(package, user_cache=None):
    """Return the result and the number of cache hits of `package`'s module in a new process."""
    user_cache = user_cache or package.parent / "cache"
    environment = os.environ | {"XDG_CACHE_HOME": str(user_cache), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", "import example.module"]
    return subprocess.check_output(command, cwd=package.parent, env=environment, text=True).strip()


def test_cache_survives_a_move_but_not_an_edit_of_an_imported_constant(package, tmp_path):
    assert run_module(package) == "42 0"
    moved = shutil.copytree(package, tmp_path / "second" / "example", copy_function=shutil.copy)
    assert run_module(moved) == "42 1"
    (moved / "constants.py").write_text("FACTOR = 3\n")
    assert run_module(moved) == "63 0"


def test_damaged_cache_file_is_recompiled_and_replaced(package):
    run_module(package)
    (path,) = package.rglob("*.nbc")
    content = path.read_bytes()
    for damaged in (b"", content[:2000] + bytes(100) + content[2100:]):
        path.write_bytes(damaged)
        assert run_module(package) == "42 0"
    assert run_module(package) == "42 1"


@pytest.mark.skipif(sys.platform != "linux", reason="sets the user's cache directory as Linux does")
def test_read_only_installation_uses_the_user_cache_if_it_is_writable(package):
    (package / "__pycache__").touch()  # a regular file stops even root from writing there
    assert run_module(package, user_cache=package / "__pycache__") == "42 0"
    assert [run_module(package), run_module(package)] == ["42 0", "42 1"]


@pytest.mark.parametrize(
    "statement",
    [
        "import {root}.constants",
        "import os, {root}.constants as values",
        "from {root} import constants",
        "from {root}.constants import FACTOR",
        "from {root} import (  # (a comment)\n    constants as values,\n)",
        "from {root} \\\n    import constants",
        "from . import constants",
        "from .constants import *",
        "import os; from .constants import FACTOR",
        "if True:\n    from .constants import FACTOR",
    ],
)
def test_stamp_covers_every_spelling_of_an_import(package, tmp_path, monkeypatch, statement):
    root = tmp_path.name
    package = package.rename(package.with_name(root))
    (package / "module.py").write_text(statement.format(root=root))
    (package / "constants.py").write_text("from .indirect import FACTOR")
    (package / "indirect.py").write_text("FACTOR = 2")
    (package / "unused.py").touch()
    monkeypatch.syspath_prepend(package.parent)
    import_module(f"{root}.module")
    stamped_names = {path.stem for path in find_stamped_sources(f"{root}.module").values()}
    assert stamped_names - {"__init__"} == {"module", "constants", "indirect"}


def test_stamp_covers_the_imports_and_compiler_options_of_each_compiled_module(compiled_functions):
    assert len(compiled_functions) > 20
    for module_name in {function.__module__ for function in compiled_functions}:
        sources = find_stamped_sources(module_name)
        nodes = [node for path in sources.values() for node in ast.walk(ast.parse(path.read_text()))]
        imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        expected = {name for name in imported if name.startswith("dgt.") and "dgt.runtime." not in name}
        assert expected | {module_name, "dgt.runtime.compilation", "dgt.runtime.linking"} <= set(sources)
        assert not any(name.startswith(("dgt.cli", "dgt.report", "dgt.readers")) for name in sources)


def test_compiled_code_reads_nothing_from_the_unstamped_runtime_package():
    for path in Path(dgt.__path__[0]).rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
        runtime_imports = [node for node in imports if node.module.startswith("dgt.runtime")]
        runtime_names = {alias.asname or alias.name for node in runtime_imports for alias in node.names}
        for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
            if any(ast.unparse(each).startswith("compile_") for each in function.decorator_list):
                body = [node for statement in function.body for node in ast.walk(statement)]
                assert not runtime_names & {node.id for node in body if isinstance(node, ast.Name)}, path
