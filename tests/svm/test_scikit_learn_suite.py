"""scikit-learn's own SVM tests, run from the installed package with `dgt.svm`'s classes substituted."""

import re
import subprocess
import sys

import pytest
import sklearn

EXPECTED_FAILURES = {
    "test_tweak_params": "assigns the private attribute _dual_coef_",
    "test_svc_raises_error_internal_representation": "corrupts the private attribute _n_support",
    "test_svr_errors": "expects predict, not fit, to reject a kernel matrix of the wrong shape",
}
RUNNER = """
import pytest, sklearn.svm, dgt.svm
for name in ("SVC", "SVR", "OneClassSVM"):
    setattr(sklearn.svm, name, getattr(dgt.svm, name))
pytest.main(["-q", "--tb=line", "--pyargs", "sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"])
"""


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="dgt.svm follows scikit-learn 1.9")
def test_only_the_expected_tests_fail(tmp_path):
    output = subprocess.run(
        [sys.executable, "-c", RUNNER], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    failures = re.findall(r"^(?:FAILED|ERROR) \S*?::(\w+)", output, re.MULTILINE)
    assert set(failures) == set(EXPECTED_FAILURES), output
    assert int(re.search(r"(\d+) passed", output)[1]) > 250
