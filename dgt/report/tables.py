"""The registry of tables, by the names that `dgt table` accepts."""

from functools import partial

from dgt.report import paper
from dgt.report.chunking import build_chunking_table
from dgt.report.compare import build_comparison_tables
from dgt.report.published import build_published_table
from dgt.report.request import Report
from dgt.report.table import ReportTable

_MATRIX_OPTIONS = ("--method", "--metric", "--name", "--all")

TABLES: dict[str, Report[ReportTable]] = {
    "1": Report(partial(paper.build_dataset_table, is_large=False)),
    "2": Report(paper.build_gamma_table, _MATRIX_OPTIONS),
    "3": Report(paper.build_small_results_table, (*_MATRIX_OPTIONS, "--control")),
    "4": Report(partial(paper.build_dataset_table, is_large=True)),
    "5": Report(paper.build_seed_table, ("--method", "--metric", "--name")),
    "6": Report(paper.build_large_results_table, (*_MATRIX_OPTIONS, "--control")),
    "7": Report(build_published_table, ("--name",)),
    "chunking": Report(build_chunking_table, ("--metric", "--name", "--all")),
    "compare": Report(build_comparison_tables, (*_MATRIX_OPTIONS, "--control")),
}
