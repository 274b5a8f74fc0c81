"""A hash of all the source code that a module's compiled functions can depend on.

Numba inlines constants and functions from other modules, but checks only a function's own file.
"""

import hashlib
import re
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

# Parsing each file would add 40 ms to every command. A false match only adds a file to the hash.
_IMPORT_STATEMENT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from\s+([\w.]+)[\s\\]+)?import\b[ \t]*(\([^)]*\)|(?:.*\\\n)*[^;\n]*)", re.MULTILINE
)
_COMMENT = re.compile(r"#.*")


@cache
def compute_source_stamp(module_name: str) -> str:
    """Return a hash of `find_stamped_sources(module_name)` that does not depend on their location."""
    digest = hashlib.sha256()
    for name, path in sorted(find_stamped_sources(module_name).items()):
        digest.update(f"{name}\0{_read_source(path)}\0".encode())
    return digest.hexdigest()


def find_stamped_sources(module_name: str) -> dict[str, Path]:
    """Return the path of `module_name` and of every module of its package that it imports, transitively."""
    sources: dict[str, Path] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name not in sources and _is_stamped(name) and (path := _find_source(name)):
            sources[name] = path
            pending += _list_imports(name, path)
    return sources


def _is_stamped(module_name: str) -> bool:
    # Compiled code reads no value from this package, as a test checks, but depends on how it is compiled.
    package, _, name = module_name.rpartition(".")
    return package != __package__ or name in ("compilation", "linking", "llvm_optimizer")


@cache
def _find_source(module_name: str) -> Path | None:
    root_name, *parts = module_name.split(".")
    root_file = Path(str(sys.modules[root_name].__file__))
    if not parts:
        return root_file
    base = root_file.parent.joinpath(*parts)
    return next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()), None)


@cache
def _list_imports(module_name: str, path: Path) -> list[str]:
    """Return the names in `module_name`'s import statements that may be modules of its top-level package."""
    package = module_name if path.name == "__init__.py" else module_name.rpartition(".")[0]
    imported_names = []
    for parent, targets in _IMPORT_STATEMENT.findall(_COMMENT.sub("", _read_source(path))):
        names = re.findall(r"\w[\w.]*", targets)
        if parent:
            parent = resolve_name(parent, package)
            names = [parent, *(f"{parent}.{name}" for name in names)]
        imported_names += names
    return [name for name in imported_names if name.partition(".")[0] == module_name.partition(".")[0]]


@cache
def _read_source(path: Path) -> str:
    return path.read_text(encoding="utf-8")
