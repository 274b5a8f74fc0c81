"""Expansion of a config into runs. No data is parsed."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from dgt.bench import provenance
from dgt.bench.config import Config, Suite
from dgt.bench.identity import DATA_KEYS, Version, compute_key, get_version
from dgt.bench.record import MethodTraits, Record
from dgt.bench.sources import DatasetSpec, expand_datasets, parse_data_options
from dgt.bench.values import flatten_params, nest_dotted_keys
from dgt.learners.learner import Learner
from dgt.learners.registry import get_learner
from dgt.learners.settings import Settings
from dgt.runtime.errors import UsageError, warn
from dgt.runtime.memory import MAX_DEFAULT_MEMORY


@dataclass(frozen=True)
class RunSpec:
    """One method on one fold of one data set with one seed."""

    data: DatasetSpec
    learner: Learner
    settings: Settings  # resolved by the learner
    seed: int
    fold: int
    version: Version
    memory: int = MAX_DEFAULT_MEMORY
    scheduler: str | None = None

    @classmethod
    def from_record(cls, record: Record, data: DatasetSpec, memory: int) -> "RunSpec":
        """Return the run that produced `record`. Its stored memory budget, if any, replaces `memory`."""
        learner = get_learner(record.method)
        values = {key: value for key, value in record.settings.items() if key != "memory"}
        settings = learner.resolve_settings(_parse_settings(values))
        memory = record.settings.get("memory", memory)
        return cls(data, learner, settings, record.seed, record.fold, get_version(record), memory)

    @property
    def distributes_chunks(self) -> bool:
        """Whether the scheduler trains this run's chunks. Otherwise it executes the run as one task."""
        return bool(self.scheduler) and self.learner.traits.distributes_chunks

    @property
    def fold_count(self) -> int:
        return 1 if self.data.has_fixed_test_set else self.settings.folds

    @cached_property
    def planned_record(self) -> Record:
        """The fields of this run's record that are known before it starts, including its key."""
        learner, traits = self.learner, self.learner.traits
        default_settings = learner.resolve_settings(Settings())
        settings = learner.select_relevant_settings(self.settings) | self.data.options
        if self.data.has_fixed_test_set:
            del settings["folds"]
        # The budget bounds the training rows and the chunk size, unless `chunk_size` is set.
        if traits.depends_on_memory and not self.settings.chunk_size:
            settings["memory"] = self.memory
        settings = _convert_to_json(settings)
        # Records have fields for the engine and the kernel.
        defaults = _convert_to_json(vars(default_settings) | {"memory": MAX_DEFAULT_MEMORY})
        defaults |= {key: settings.get(key) for key in ("engine", "kernel")}
        default_kernel = learner.default_kernel if "engine" in settings else None
        executor_name = "dask" if self.distributes_chunks else "threads"
        record = Record(
            key="",
            created_at="",
            dataset=self.data.name,
            source=self.data.source,
            checksum=self.data.checksum,
            test_source=self.data.test_source,
            test_checksum=self.data.test_checksum,
            row_count=0,
            available_train_count=0,
            feature_count=0,
            classes=[],
            method=learner.name,
            traits=MethodTraits(
                is_built_in=traits.is_built_in,
                default_engine=default_settings.engine if traits.uses_engine else None,
                default_kernel=default_kernel,
                uses_scheduler=traits.distributes_chunks,
            ),
            engine=settings.get("engine"),
            kernel=self.settings.kernel or default_kernel,
            settings=settings,
            overrides={key: value for key, value in settings.items() if value != defaults.get(key)},
            seed=self.seed,
            fold=self.fold,
            fold_count=self.fold_count,
            status="planned",
            details={"executor": executor_name} if traits.is_chunked else {},
            code_version=self.version.code,
            method_version=self.version.method,
        )
        return replace(record, key=compute_key(record))

    @property
    def key(self) -> str:
        return self.planned_record.key


def plan_runs(config: Config, memory: int = MAX_DEFAULT_MEMORY) -> list[RunSpec]:
    """Return each distinct run of `config`, after validating every name and setting."""

    @cache
    def get_method_version(learner: Learner) -> Version:
        return Version(provenance.compute_code_version(), provenance.compute_method_version(learner))

    runs: dict[str, RunSpec] = {}
    given_keys, used_keys = set(), set(DATA_KEYS)
    for suite in config.suites:
        learners = [get_learner(name) for name in suite.methods]
        dataset_names = expand_datasets(suite.datasets)
        for values in _iterate_sweep(suite):
            options, settings = parse_data_options(values), _parse_settings(values)
            if "test" in options and len(set(dataset_names)) > 1:
                raise UsageError(f"--test requires one data set; got {len(set(dataset_names))}")
            given_keys |= set(flatten_params(values))
            datasets = [DatasetSpec.from_name(name, options) for name in dataset_names]
            for data, learner, seed in itertools.product(datasets, learners, suite.seeds or [0]):
                resolved, version = learner.resolve_settings(settings), get_method_version(learner)
                first_run = RunSpec(data, learner, resolved, seed, 0, version, memory, suite.scheduler)
                used_keys |= set(flatten_params(first_run.planned_record.settings))
                for fold in _list_folds(suite, first_run.fold_count):
                    run = replace(first_run, fold=fold) if fold else first_run
                    runs.setdefault(run.key, run)
    if not runs:
        raise UsageError("nothing to run; give --dataset and --method, or a --config that lists both")
    if unused_keys := sorted(given_keys - used_keys):
        warn(f"none of these methods uses {', '.join(unused_keys)}")
    return list(runs.values())


def _parse_settings(values: Mapping[str, Any]) -> Settings:
    return Settings.from_mapping({key: value for key, value in values.items() if key not in DATA_KEYS})


def _list_folds(suite: Suite, fold_count: int) -> Sequence[int]:
    if max(suite.only_folds, default=0) >= fold_count:
        raise UsageError(f"there is no fold {max(suite.only_folds)}; the folds are 0 to {fold_count - 1}")
    return suite.only_folds or range(fold_count)


def _iterate_sweep(suite: Suite) -> Iterator[dict[str, Any]]:
    """Yield the settings of `suite` at each point of its sweep."""
    for swept_values in itertools.product(*suite.sweep.values()):
        yield nest_dotted_keys({**suite.values, **dict(zip(suite.sweep, swept_values, strict=True))})


def _convert_to_json(values: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(values))
