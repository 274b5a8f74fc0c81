"""The baseline for command.py: DGL with pandas and libsvm-official alone.

Usage: plain_libsvm.py DATA.csv header|none LABEL ROWS.npz
LABEL is a column's name, or its position from 1, or 0 for the last. ROWS holds each fold's row indices.
"""

import json
import sys

import numpy as np
import pandas as pd
from libsvm.svmutil import svm_predict, svm_train


def main(data: str, header: str, label: str, rows_path: str) -> None:
    frame = pd.read_csv(data, header=0 if header == "header" else None)
    y = pd.factorize(frame.pop(frame.columns[int(label) - 1] if label.isdigit() else label))[0]
    X = pd.get_dummies(frame).to_numpy(float)
    rows = np.load(rows_path)
    for fold in range(4):
        train, gamma_rows, test = (rows[f"{name}{fold}"] for name in ("train", "gamma", "test"))
        X_varying = X[:, X[train].std(axis=0) > 0]
        Z = (X_varying - X_varying[train].mean(axis=0)) / X_varying[train].std(axis=0)
        counts = np.bincount(y[gamma_rows])
        same_class_fraction = (counts * (counts - 1)).sum() / (len(gamma_rows) * (len(gamma_rows) - 1))
        gamma = -np.log(same_class_fraction) / (2 * Z[gamma_rows].var(axis=0, ddof=1).sum())

        model = svm_train(y[train], Z[train], f"-c 100 -g {gamma} -m 2000 -q")
        predicted = np.array(svm_predict(y[test], Z[test], model, "-q")[0], dtype=int)
        fractions = [np.bincount(codes, minlength=y.max() + 1) / len(test) for codes in (y[test], predicted)]
        chance_agreement = fractions[0] @ fractions[1]
        print(
            json.dumps({"kappa": (np.mean(predicted == y[test]) - chance_agreement) / (1 - chance_agreement)})
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
