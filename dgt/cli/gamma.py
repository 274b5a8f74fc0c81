"""`dgt gamma`: the closed form for a file."""

import json
import math

import click
import numpy as np

from dgt.cli.options import jobs_option, memory_option
from dgt.cli.reading import add_file_options, categorical_option, drop_option, label_option, scale_option
from dgt.data.dataset import Dataset
from dgt.data.encoder import Encoder, compute_medians, should_stay_sparse
from dgt.data.sampling import make_generator, sample_stratified
from dgt.data.table import Table
from dgt.kernels.definitions import check_kernel
from dgt.kernels.gamma import compute_gamma, compute_mean_distance, compute_same_class_fraction
from dgt.readers.opening import open_dataset
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import escape_control_characters

_DENSITY_SAMPLE_SIZE = 1000  # rows
_SCALE_DESCRIPTIONS = {
    "standard": "every column z-scored",
    "none": "the columns as they are, unscaled",
    "simplex": "each row scaled to sum to 1",
}


@click.command()
@click.argument("file")
@label_option
@drop_option
@categorical_option
@click.option(
    "--kernel", default="rbf", show_default=True, metavar="NAME", help="Or laplacian, absdiff, sentropic."
)
@scale_option
@jobs_option
@memory_option
@add_file_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(
    file: str,
    label: str | None,
    drop: tuple[str, ...],
    kernel: str,
    scale: str,
    jobs: int,
    memory: int,
    options: ReadOptions,
    as_json: bool,
) -> None:
    """Print the closed-form gamma for FILE, and how to use it in LibSVM and scikit-learn."""
    check_kernel(kernel)
    scale = "simplex" if (kernel, scale) == ("sentropic", "standard") else scale
    buffer_size = 0 if kernel == "rbf" else memory  # RBF needs only the moments computed while reading
    dataset = open_dataset(
        file, label=label, drop=drop, memory=buffer_size, options=options, threads=jobs, checksum=False
    )
    if kernel == "rbf":
        distance, rows_used = _compute_mean_squared_distance(dataset, scale, memory), dataset.row_count
    else:
        table = _sample_rows(dataset, scale, memory)
        encoder = Encoder.fit(table, scale, allow_sparse=True)
        distance, rows_used = compute_mean_distance(encoder.transform(table), kernel), len(table)
    gamma = compute_gamma(compute_same_class_fraction(np.bincount(dataset.y)), distance)
    sigma = math.sqrt(1 / (2 * gamma))
    assert dataset.schema is not None

    if as_json:
        shape = {
            "rows": dataset.row_count,
            "rows_used": rows_used,
            "inputs": dataset.feature_count,
            "label": dataset.schema.label,
        }
        click.echo(json.dumps({"gamma": gamma, "sigma": sigma, "kernel": kernel, "scale": scale, **shape}))
        return
    sample_note = f" (a sample of {rows_used:,} used)" if rows_used < dataset.row_count else ""
    steps = [
        *(
            ["missing numbers set to the median"]
            if set(dataset.count_missing_values()) - set(dataset.level_counts)
            else []
        ),
        *(["dates as days"] if any(column.kind == "date" for column in dataset.schema.features) else []),
        *(["categories one-hot"] if dataset.level_counts else []),
        _SCALE_DESCRIPTIONS[scale],
    ]
    lines = {
        "gamma": f"{gamma:.6g}",
        "sigma": f"{sigma:.6g}",
        "from": f"{dataset.row_count:,} rows{sample_note}, {dataset.feature_count:,} inputs, "
        f"{len(dataset.classes)} classes in column {dataset.schema.label!r}",
        "assumes": ", then ".join(steps),
        **_format_usage(kernel, scale, f"{gamma:.6g}"),
    }
    for key, text in lines.items():
        click.echo(escape_control_characters(f"{key:13} {text}"))


def _compute_mean_squared_distance(dataset: Dataset, scale: str, memory: int) -> float:
    """Return twice the sum of the encoded columns' sample variances."""
    moments, row_count = dataset.moments, dataset.row_count
    assert moments is not None
    # A z-scored column has variance 1 for any imputed value, so only unscaled data needs the medians.
    needs_medians = scale == "none" and moments.missing_count.any()
    _, variances = moments.impute_missing(
        compute_medians(_sample_rows(dataset, scale, memory)) if needs_medians else moments.mean
    )
    if scale == "standard" and ((variances > 0) & (variances < 1e-10 * moments.mean**2 + 1e-20)).any():
        # The encoder ignores a column that varies only by rounding error.
        encoder = Encoder.fit(_sample_rows(dataset, scale, memory), scale, allow_sparse=True)
        variances = np.where(np.isinf(encoder.standard_deviation[: len(variances)]), 0, variances)
    level_fractions = [counts / row_count for counts in dataset.level_counts.values()]
    variances = np.concatenate([variances, *(fraction * (1 - fraction) for fraction in level_fractions)])
    total = np.count_nonzero(variances) if scale == "standard" else variances.sum()
    return 2 * float(total) * row_count / (row_count - 1)


def _sample_rows(dataset: Dataset, scale: str, memory: int) -> Table:
    """Return every row of `dataset`, or a stratified sample whose encoding fits in `memory` bytes."""
    width = dataset.table.encoded_width
    if dataset.table.is_sparse:
        density_sample = dataset.select_rows(
            sample_stratified(dataset.y, _DENSITY_SAMPLE_SIZE, make_generator(0, "gamma"))
        )
        width = density_sample.stored_width if should_stay_sparse(density_sample, scale) else width
    max_row_count = max(2, memory // (48 * width))
    return dataset.select_rows(sample_stratified(dataset.y, max_row_count, make_generator(0, "gamma")))


def _format_usage(kernel: str, scale: str, gamma: str) -> dict[str, str]:
    lines = {}
    if kernel == "rbf":
        scaled = "ZSCORED_FILE  (svm-scale does not z-score)" if scale == "standard" else "FILE"
        lines["LibSVM"] = f"svm-train -t 2 -g {gamma} {scaled}"
    svc = {
        "rbf": f'SVC(kernel="rbf", gamma={gamma})',
        "laplacian": f"SVC(kernel=partial(laplacian_kernel, gamma={gamma}))",
    }.get(kernel)
    if svc:
        lines["scikit-learn"] = f"make_pipeline(StandardScaler(), {svc})" if scale == "standard" else svc
    unscaled = ", scale=None" if scale == "none" else ""
    return lines | {"dgt": f'DGTClassifier("dgs", kernel="{kernel}", gamma={gamma}{unscaled})'}
