"""The provenance of a record: hashes of the source code, library versions and the machine."""

import ast
import hashlib
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

import dgt
from dgt.learners.registry import Learner
from dgt.runtime.memory import GB
from dgt.runtime.threads import count_usable_cpus

CPUINFO_PATH = Path("/proc/cpuinfo")
_PACKAGE_DIRECTORY = Path(dgt.__file__).parent
# The files that cannot affect a record's scores. In `bench`, only the protocol's modules can.
_UNHASHED_PATHS = re.compile(r"(cli|report|shipped|predictor|svm)/|estimator|bench/(?!(fold|splits)\.py)")
_LIBRARIES = ["numpy", "scipy", "pandas", "numba", "scikit-learn", "libsvm-official", "liblinear-official"]
# dgt's numerical dependencies, whose versions records list and hashes omit.
_UNHASHED_PACKAGES = {"dgt", "numpy", "scipy", "pandas", "numba", "sklearn"}


def list_code_files() -> list[Path]:
    """Return the source files of dgt that can affect a record's scores."""
    paths = sorted(_PACKAGE_DIRECTORY.rglob("*.py"))
    return [p for p in paths if not _UNHASHED_PATHS.match(p.relative_to(_PACKAGE_DIRECTORY).as_posix())]


@cache
def compute_code_version() -> str:
    return _hash_files(list_code_files())


def compute_method_version(learner: Learner) -> str:
    """Return a hash of a plug-in's package and of what it imports, or "" for a built-in `learner`."""
    if learner.traits.is_built_in:
        return ""
    learner.load_function()
    return _hash_files(list_method_files(re.split("[.:]", learner.target)[0]))


def list_method_files(package_name: str) -> list[Path]:
    """Return the source files of the top-level package `package_name` and of the packages that it imports.

    Imports are followed transitively, including those inside functions, but not through installed libraries.
    """
    paths_by_package: dict[str, list[Path]] = {}
    pending_names = [package_name]
    while pending_names:
        name = pending_names.pop()
        if name in paths_by_package or name in _UNHASHED_PACKAGES or name in sys.stdlib_module_names:
            continue
        paths_by_package[name] = _list_package_files(name)
        for path in paths_by_package[name]:
            if not {"site-packages", "dist-packages"} & set(path.parts):
                pending_names += _find_imported_packages(path)
    return [path for name in sorted(paths_by_package) for path in paths_by_package[name]]


def _list_package_files(name: str) -> list[Path]:
    """Return the source files of a top-level module or package, without importing it."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec and spec.submodule_search_locations:
        paths = (path for root in spec.submodule_search_locations for path in Path(root).rglob("*.py"))
        return sorted(filter(Path.is_file, paths))
    return [Path(spec.origin)] if spec and spec.origin and spec.has_location else []


def _find_imported_packages(path: Path) -> Iterator[str]:
    """Yield the top-level names in the import statements and literal `import_module` calls of `path`."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # an extension module, or a file that is never imported
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name.partition(".")[0] for alias in aliases)
            case (
                ast.ImportFrom(module=str(name), level=0)
                | ast.Call(
                    func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
                    args=[ast.Constant(value=str(name)), *_],
                )
            ):
                yield name.partition(".")[0]


def _hash_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


@cache
def get_library_versions() -> dict[str, str]:
    from importlib.metadata import version

    versions = {"dgt": dgt.__version__, "python": platform.python_version()}
    return versions | {name: version(name) for name in _LIBRARIES}


@cache
def describe_machine() -> dict[str, Any]:
    """Return the platform, CPU model, core count and memory size. User and host names are omitted."""
    cpuinfo = CPUINFO_PATH.read_text() if CPUINFO_PATH.exists() else ""
    properties = dict(re.findall(r"(?m)^(.+?)\s*: (.+)", cpuinfo))
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": properties.get("model name") or platform.processor(),
        # Virtual machines report the same model name for several CPU generations.
        "cpu_model": [properties.get("cpu family"), properties.get("model")],
        "cores": count_usable_cpus(),
        "memory_gb": round(psutil.virtual_memory().total / GB),
    }
