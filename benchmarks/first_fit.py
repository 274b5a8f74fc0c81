"""The time to install dgt in a new environment, and its first `dgt fit` compared with a scikit-learn script.

Usage: python benchmarks/first_fit.py [REQUIREMENT]
REQUIREMENT is anything that pip installs, such as a wheel. The default is the git URL of this checkout.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from common import print_table
from processes import measure_command
from sklearn.datasets import load_breast_cancer

ROOT = Path(__file__).resolve().parents[1]
ROW_COUNT = 300


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requirement", nargs="?", default=f"git+{ROOT.as_uri()}")
    requirement = parser.parse_args().requirement
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        data_path, python = directory / "data.csv", directory / "venv/bin/python"
        frame = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label"})
        frame.sample(ROW_COUNT, random_state=0).to_csv(data_path, index=False)

        def time_command(*arguments: object, cache_name: str = "cache") -> float:
            return measure_command(*arguments, NUMBA_CACHE_DIR=directory / cache_name, PYTHONPATH="").seconds

        fit = (python.with_name("dgt"), "fit", data_path, "-o", directory / "model.dgt")
        script = (
            python,
            ROOT / "benchmarks/plain_sklearn.py",
            "fit",
            data_path,
            directory / "model",
            "sklearn",
        )
        time_command(sys.executable, "-m", "venv", directory / "venv")
        seconds = {
            "`pip install`": time_command(python, "-m", "pip", "install", requirement, cache_name="build"),
            "First `dgt fit`": time_command(*fit),
            "scikit-learn script": time_command(*script),
            "Second `dgt fit`": time_command(*fit),
        }
        for path in directory.glob("venv/lib/*/site-packages/dgt/shipped/compiled"):
            shutil.rmtree(path)
        seconds["`dgt fit` with no compiled code"] = time_command(*fit, cache_name="empty")
    print_table(["Step", "Seconds"], seconds.items())


if __name__ == "__main__":
    main()
