"""`dgt fit --out-of-fold`: a prediction for each row of the training file, from a model without that row."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dgt.cli.prediction_output import PredictionWriter, open_csv_output
from dgt.data.dataset import Dataset
from dgt.predictor.evaluation import predict_by_fold
from dgt.predictor.out_of_fold import fit_fold_models
from dgt.predictor.predictor import Predictor
from dgt.predictor.training import TrainingJob
from dgt.readers.formats import FileReader
from dgt.readers.matching import UNLABELLED, PredictionReader
from dgt.readers.opening import resolve_source
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import DgtError


def write_out_of_fold(
    output: Path, file: str, options: ReadOptions, dataset: Dataset, job: TrainingJob, predictor: Predictor
) -> None:
    """Write each row of `file` with its non-feature columns. `dataset` is `file` before `prepare_dataset`.

    A row without a label, or of weight 0, is in no training set, so the final `predictor` predicts it.
    """
    fold_predictors, training_folds = fit_fold_models(job)
    final_index = len(fold_predictors)
    labelled_folds = np.full(dataset.row_count, final_index)
    labelled_folds[slice(None) if dataset.weights is None else dataset.weights > 0] = training_folds

    schema, source = predictor.get_schema(), resolve_source(file, options)
    keep = [name for name in schema.names if name in schema.excluded_columns or name == schema.label]
    file_reader = FileReader(source.paths, replace(source.options, header=schema.has_header))
    reader = PredictionReader(file_reader, schema, keep)
    with open_csv_output(output) as stream:
        writer = PredictionWriter(stream, predictor.classes, reader.kept_names, has_probabilities=True)
        start = 0
        for batch in reader:
            rows = np.flatnonzero(batch.encode_labels(predictor.classes) != UNLABELLED)
            folds = np.full(len(batch.table), final_index)
            start += len(rows)
            if start > dataset.row_count:
                break
            folds[rows] = labelled_folds[start - len(rows) : start]
            prediction = predict_by_fold([*fold_predictors, predictor], folds, [batch.table], job.resources)
            writer.write_rows(batch.kept_fields, *prediction)
        if start != dataset.row_count:
            raise DgtError(
                f"{file} no longer has the {dataset.row_count:,} labelled rows that were trained on"
            )
