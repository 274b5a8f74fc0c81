"""Footnotes that state where a table's results come from, and which results it omits."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dgt.bench.identity import Variant
from dgt.report.matrix import ResultMatrix
from dgt.report.request import ReportRequest
from dgt.report.results import Result
from dgt.report.selectors import MethodSelector, list_independent_settings
from dgt.runtime.grouping import group_by

_MAX_LISTED_NAMES = 8


def format_label(name: str, variant: Variant) -> str:
    return f"{name} [{variant}]" if variant else name


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: Iterable[str]) -> str:
    """Return the distinct `names` separated by commas, with a count in place of those beyond a limit."""
    distinct_names = list(dict.fromkeys(names))
    unlisted_count = len(distinct_names) - _MAX_LISTED_NAMES
    listing = ", ".join(distinct_names[:_MAX_LISTED_NAMES])
    return f"{listing} and {unlisted_count} more" if unlisted_count > 0 else listing


def find_main_machine(results: Iterable[Result]) -> frozenset[str]:
    """Return the one machine that timed the most of `results`, as a value of `Result.machines`."""
    counts = Counter(
        machine for result in results if not result.failure for machine in sorted(result.machines)
    )
    return frozenset(machine for machine, _ in counts.most_common(1))


def describe_machines(results: Sequence[Result]) -> Iterator[str]:
    main_machine = find_main_machine(results)
    other_machines = {machine for result in results if not result.failure for machine in result.machines}
    if other_machines := other_machines - main_machine:
        yield f"Unmarked times: {min(main_machine)}. Marked times: {'; '.join(sorted(other_machines))}."


def describe_provenance(request: ReportRequest, results: Sequence[Result]) -> Iterator[str]:
    """Yield notes on the seeds, code versions, superseded records and failures of the shown `results`."""
    results = list(dict.fromkeys(results))

    def format_methods(subset: Sequence[Result]) -> str:
        """List the methods of `subset`, with the data sets if it lacks some of a method's results."""
        descriptions = []
        for method, members in group_by(subset, lambda result: result.method).items():
            label = request.get_label(MethodSelector(method))
            is_complete = len(members) == sum(result.method == method for result in results)
            datasets = format_names(result.dataset.label for result in members)
            descriptions.append(label if is_complete else f"{label} on {datasets}")
        return ("; " if any(" on " in text for text in descriptions) else ", ").join(descriptions)

    reference_results = [result for result in results if result.is_reference]
    if 0 < len(reference_results) < len(results):
        yield f"From the reference results: {format_methods(reference_results)}."
    seed_results = [each for result in results for each in result.split_seeds()]
    versions = group_by(seed_results, lambda result: result.records[0].code_version)
    if len(versions) > 1:
        # Only Table V combines the seeds of different versions in one row.
        by_seed = any(len({record.code_version for record in result.records}) > 1 for result in results)
        descriptions = {
            version: "seed " + format_names(str(each.seeds[0]) for each in members)
            if by_seed
            else format_methods([each for each in results if each.records[0].code_version == version])
            for version, members in versions.items()
        }
        listing = ", ".join(f"{version[:6]} ({text})" for version, text in descriptions.items())
        yield f"Computed by {len(versions)} versions of dgt's code: {listing}."
    methods, names = {result.method for result in results}, {result.dataset.name for result in results}
    superseded = sorted(
        f"{request.get_label(MethodSelector(record.method))} on {record.dataset}"
        for record in request.superseded
        if record.method in methods and record.dataset in names
    )
    if superseded:
        yield f"Not shown: superseded records, of other code or data, for {format_names(superseded)}."
    yield from describe_failures(results)


def describe_failures(results: Iterable[Result]) -> Iterator[str]:
    for result in results:
        if record := next((record for record in result.records if record.error), None):
            seed = f" with seed {record.seed}" if record.seed else ""
            yield f"{result.method} on {result.dataset.label}{seed}: {record.error}"


def describe_seeds(results: Iterable[Result]) -> Iterator[str]:
    """Yield a note on the seeds of `results`, unless all of them use only seed 0."""
    by_seeds = group_by(
        (result for result in results if not result.variant.get_value("seed")),
        lambda result: ", ".join(map(str, result.seeds)),
    )
    if set(by_seeds) <= {"0"}:
        return
    listing = "; ".join(
        seeds if len(by_seeds) == 1 else f"{seeds} ({format_names(r.dataset.label for r in members)})"
        for seeds, members in by_seeds.items()
    )
    has_several = any(len(members[0].seeds) > 1 for members in by_seeds.values())
    yield f"Seeds: {listing}." + " A score is the mean ± the standard deviation over seeds." * has_several


def describe_matrix(request: ReportRequest, matrix: ResultMatrix) -> Iterator[str]:
    """Yield the notes that apply to every table of `matrix`."""
    for group in matrix.groups:
        if len(group.complete_rows) < len(group.rows) > 1:
            yield (
                f"{format_label('Averages', group.variant)} cover the {len(group.complete_rows)} of "
                f"{len(group.rows)} data sets on which every method with results has a score."
            )
    if len(matrix.groups) > 1:
        yield "Brackets give a non-default engine, kernel or setting. Such rows have their own averages."
    other_engine_labels = [
        f"{label} on {row.dataset.label}"
        for row in matrix.rows
        for column, label, result in zip(matrix.columns, matrix.labels, row.results, strict=True)
        if result
        and "engine" not in (*list_independent_settings(result), *dict(column.settings))
        and result.variant.get_value("engine") != row.variant.get_value("engine")
    ]
    if other_engine_labels:
        yield f"Run on a different engine than the reference results: {format_names(other_engine_labels)}."
    yield from describe_seeds(matrix.results)
    if matrix.omitted_sweep_count:
        yield f"Not shown: {format_count(matrix.omitted_sweep_count, 'sweep point')} (--all shows them)."
    if matrix.omitted_seeds:
        yield (
            f"Not shown: {format_count(len(matrix.omitted_seeds), 'result')} of other seeds, which not every "
            "method finished or which another code version computed (--seed selects seeds)."
        )
    yield from describe_provenance(request, matrix.results)
    yield from describe_failures(matrix.omitted_seeds)


def mark_other_machine(label: str, results: Iterable[Result], main_machine: frozenset[str]) -> str:
    """Return the legend `label` of `results`, with a suffix if another machine timed any of them."""
    is_main = all(result.machines == main_machine for result in results if not result.failure)
    return label if is_main else f"{label} (other machine)"
