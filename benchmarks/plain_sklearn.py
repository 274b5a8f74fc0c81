"""The baseline for dgt's commands: a script with pandas and scikit-learn alone.

Usage: python benchmarks/plain_sklearn.py read|fit|predict|export DATA MODEL sklearn|sklearnex
"""

import pickle
import sys
from importlib import import_module
from pathlib import Path

action, data, model, library_name = sys.argv[1:]
if data.endswith(".svm"):
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(data)
    X.indices, X.indptr = X.indices.astype("int32"), X.indptr.astype("int32")
else:
    import pandas as pd

    X = pd.read_csv(data)
    y = X.pop("label")

if action == "fit":
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    svc = import_module(f"{library_name}.svm").SVC(C=10, cache_size=2000)
    pipeline = make_pipeline(StandardScaler(with_mean=not data.endswith(".svm")), svc)
    Path(model).write_bytes(pickle.dumps(pipeline.fit(X, y)))
elif action == "predict":
    print(*pickle.loads(Path(model).read_bytes()).predict(X).tolist(), sep="\n")
elif action == "export":
    from sklearn.datasets import dump_svmlight_file

    scaler, svc = pickle.loads(Path(model).read_bytes())
    dump_svmlight_file(scaler.transform(X), y, f"{model}.rows")
    dump_svmlight_file(svc.support_vectors_, y[svc.support_], f"{model}.vectors")
