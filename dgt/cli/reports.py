"""The code that `table` and `plot` share: their options, loading results, and selecting reports."""

import gc
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from dgt.bench import store
from dgt.bench.identity import format_source, select_current
from dgt.bench.record import Record, is_file_source
from dgt.cli.multivalue import MultiValueCommand
from dgt.cli.output import print_diagnostic
from dgt.data.metrics import METRICS, get_metric
from dgt.report.request import (
    LARGE_METHODS,
    SMALL_METHODS,
    MissingResultsError,
    Output,
    Report,
    ReportRequest,
    UnsupportedOptionError,
)
from dgt.report.results import METHOD_LABELS, collect_results
from dgt.report.selectors import MethodSelector
from dgt.runtime.errors import DgtError, UsageError, make_unknown_name_error

_ROMAN_NUMERALS = {
    name: str(number) for number, name in enumerate(["i", "ii", "iii", "iv", "v", "vi", "vii"], 1)
}
_NAME_PATTERN = re.compile(r"([^=@]+(?:@[^=]+=[^=]*?(?:,[\w.]+=[^=]*?)*)?)=(.+)", re.DOTALL)
_OPTIONS = [
    click.option(
        "--results",
        "directories",
        multiple=True,
        metavar="DIR|reference...",
        help="The records to read.  [default: results/runs, or else the reference]",
    ),
    click.option("--dataset", "datasets", multiple=True, metavar="NAME...", help="Only these data sets."),
    click.option(
        "--method",
        "methods",
        multiple=True,
        metavar="METHOD...",
        help="Methods to compare, or to add to the paper's, such as dgs or dgs@kernel=laplacian.",
    ),
    click.option("--metric", metavar="NAME", help=f"{', '.join(METRICS)}.  [default: kappa]"),
    click.option(
        "--seed",
        "seeds",
        multiple=True,
        type=click.IntRange(0),
        metavar="N...",
        help="Only these seeds.  [default: the mean over the seeds that all methods have]",
    ),
    click.option("--name", "labels", multiple=True, metavar="METHOD=TEXT...", help="Relabel methods."),
    click.option("--control", metavar="METHOD", help="Test the other methods only against this one."),
    click.option("--all", "show_all", is_flag=True, help="Show each sweep point and each seed separately."),
]


class ReportCommand(MultiValueCommand):
    positional_names = (
        *_ROMAN_NUMERALS,
        *_ROMAN_NUMERALS.values(),
        *("chunking", "compare", "map", "tradeoff", "ranks", "4.1", "4.2"),
    )


def add_report_options(command: Callable) -> Callable:
    """Add the options whose values are the fields of `ReportOptions`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class ReportOptions:
    directories: Sequence[str]
    datasets: Sequence[str]
    methods: Sequence[str]
    metric: str | None
    seeds: Sequence[int]
    labels: Sequence[str]
    control: str | None
    show_all: bool

    def list_unsupported(self, report: Report) -> list[str]:
        """Return the flags that were given and that `report` cannot honour."""
        values = {
            "--method": self.methods,
            "--metric": self.metric not in (None, "kappa"),
            "--name": self.labels,
            "--control": self.control,
            "--all": self.show_all,
        }
        return [flag for flag, value in values.items() if value and flag not in report.options]


def parse_report_names(
    kind: str, names: Sequence[str], reports: Mapping[str, Report], options: ReportOptions
) -> list[str]:
    """Return the registry keys of `names`. An unknown name or an unsupported option is a usage error."""
    keys = list(dict.fromkeys(_ROMAN_NUMERALS.get(name.lower(), name.lower()) for name in names))
    for key in keys:
        if key not in reports:
            raise make_unknown_name_error(kind, key, reports)
        if flags := options.list_unsupported(reports[key]):
            raise UsageError(f"{kind} {key} does not support {', '.join(flags)}")
    return keys


def load_request(options: ReportOptions, show_titles: bool = True) -> ReportRequest:
    """Return the request that `options` describe, with the current results of their directories."""
    metric = get_metric(options.metric) if options.metric else None
    methods = [MethodSelector.parse_text(text) for text in options.methods]
    control = MethodSelector.parse_text(options.control) if options.control else None
    labels = dict(map(_parse_label, options.labels))
    if control and methods and not {control, MethodSelector(control.method)} & set(methods):
        methods.append(control)

    records, reference_keys = [], set()
    reference_directory = store.get_reference_directory()
    directories = store.resolve_directories(options.directories)
    for directory in directories:
        directory_records = store.load_records(directory)
        if not directory_records:
            raise DgtError(f"{directory}: no records; create some with `dgt run`")
        records += directory_records
        if directory.resolve() == reference_directory.resolve():
            reference_keys = {record.key for record in directory_records}
    if not options.directories and reference_keys:
        print_diagnostic(f"{store.DEFAULT_DIRECTORY} has no runs, so these are dgt's reference results")
    elif not options.directories and methods:
        reference_records = _load_matching_reference(records, methods)
        records += reference_records
        reference_keys = {record.key for record in reference_records}

    gc.freeze()  # the records hold no cycles, and scanning them takes as long as building the tables
    known_methods = [*METHOD_LABELS, *sorted({record.method for record in records})]
    for selector in filter(None, [*methods, control, *labels]):
        if selector.method not in known_methods:
            raise make_unknown_name_error("method", selector.method, known_methods)
    selection = select_current(records)
    return ReportRequest(
        results=collect_results(_filter_records(selection.current, options), reference_keys),
        superseded=selection.superseded,
        methods=methods,
        control=control,
        labels=labels,
        requested_metric=metric,
        seeds=options.seeds,
        show_all=options.show_all,
        show_titles=show_titles,
    )


def _parse_label(assignment: str) -> tuple[MethodSelector, str]:
    match = _NAME_PATTERN.fullmatch(assignment)
    if not match:
        raise UsageError(f"--name requires METHOD=TEXT; got {assignment!r}")
    return MethodSelector.parse_text(match[1]), match[2]


def _load_matching_reference(records: Sequence[Record], selectors: Sequence[MethodSelector]) -> list[Record]:
    """Return the reference records with the data and folds of `records`, for methods that these lack."""
    splits = {
        (record.dataset, record.checksum, record.seed)
        for record in records
        if not is_file_source(record.source)
    }
    if not splits:
        return []
    methods = {*SMALL_METHODS, *LARGE_METHODS, *(selector.method for selector in selectors)}
    existing_pairs = {(record.checksum, record.method) for record in records}
    return [
        record
        for record in store.load_records(store.get_reference_directory())
        if (record.dataset, record.checksum, record.seed) in splits
        and record.method in methods
        and (record.checksum, record.method) not in existing_pairs
        and not record.overrides
    ]


def _filter_records(records: list[Record], options: ReportOptions) -> list[Record]:
    """Return the `records` of `--dataset`, given as names, files or directories, and of `--seed`."""
    if options.datasets:
        datasets = {(record.dataset, record.checksum, record.source) for record in records}
        selected_datasets = set()
        for text in options.datasets:
            matches = {dataset for dataset in datasets if _matches_dataset(text, *dataset)}
            if not matches:
                raise make_unknown_name_error("stored data set", text, sorted(name for name, *_ in datasets))
            selected_datasets |= {(name, checksum) for name, checksum, _ in matches}
        records = [record for record in records if (record.dataset, record.checksum) in selected_datasets]
    stored_seeds = {record.seed for record in records}
    for seed in options.seeds:
        if seed not in stored_seeds:
            listing = ", ".join(map(str, sorted(stored_seeds)))
            raise UsageError(f"no records have seed {seed}; the stored seeds are {listing}")
    return [record for record in records if not options.seeds or record.seed in options.seeds]


def _matches_dataset(text: str, name: str, checksum: str, source: str) -> bool:
    if text in (name, f"{name} ({checksum[:6]})", format_source(source)):
        return True
    return is_file_source(source) and Path(text).resolve() in (
        Path(source).resolve(),
        Path(source).parent.resolve(),
    )


def build_reports(
    kind: str,
    names: Sequence[str],
    reports: Mapping[str, Report[Output]],
    request: ReportRequest,
    options: ReportOptions,
) -> Iterator[Output]:
    """Yield the reports `names`, or without names all that the records and `options` allow.

    A named report that cannot be built is an error, raised after the others have been yielded.
    """
    is_reference = any(result.is_reference for result in request.results)
    errors: list[DgtError] = []
    for name in names or reports:
        try:
            if flags := options.list_unsupported(reports[name]):
                raise UnsupportedOptionError(f"it does not support {', '.join(flags)}")
            yield from reports[name].build(request)
        except (MissingResultsError, UnsupportedOptionError) as error:
            offers_reference = (
                isinstance(error, MissingResultsError) and not is_reference and not options.methods
            )
            hint = "; or read dgt's own results with --results reference" * offers_reference
            errors.append(type(error)(f"{kind} {name}: {error}{hint}"))
    fatal_error = errors.pop() if errors and (names or len(errors) == len(reports)) else None
    for skipped_error in errors:
        print_diagnostic(f"skipped {skipped_error}")
    if fatal_error:
        raise fatal_error
