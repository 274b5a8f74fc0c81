import json
import sys

import pytest

from dgt.bench import store
from dgt.bench.identity import select_current

_VOLATILE_KEYS = {"source", "created", "t1", "t2", "t3", "t_total", "stages", "parallel_folds", "threads"}


@pytest.fixture
def data_path(make_blobs, write_csv_file):
    """blobs.csv, with 120 rows of three classes."""
    return write_csv_file(*make_blobs(120, 3))


@pytest.fixture
def drop_times():
    """A function that returns JSON records by key, without the fields that vary between executions."""

    def drop_volatile_keys(records):
        return {each["key"]: {k: v for k, v in each.items() if k not in _VOLATILE_KEYS} for each in records}

    return drop_volatile_keys


@pytest.fixture
def load_current(tmp_path):
    """A function that returns the current records of a directory, and fails on an unreadable record."""

    def load_directory(directory=store.DEFAULT_DIRECTORY):
        return select_current(store.load_records(tmp_path / directory, on_error=pytest.fail)).current

    return load_directory


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """A function that writes a module in the working directory and unloads the modules written before."""
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = set()

    def unload_modules():
        for name in names:
            sys.modules.pop(name, None)
        sys.path_importer_cache.pop(str(tmp_path), None)

    def write_source(source, name="mine"):
        (tmp_path / f"{name}.py").write_text(source)
        names.add(name)
        unload_modules()

    yield write_source
    unload_modules()


@pytest.fixture
def edit_stored_record(tmp_path):
    """A function that overwrites keys in the JSON file of a record."""

    def update_keys(record, **values):
        (path,) = (tmp_path / store.DEFAULT_DIRECTORY).glob(f"*.{record.key}.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | values))

    return update_keys
