"""scikit-learn's `SVC`, `SVR` and `OneClassSVM` on dgt's native solver."""

from dgt.svm.classification import SVC
from dgt.svm.one_class import OneClassSVM
from dgt.svm.regression import SVR

__all__ = ["SVC", "SVR", "OneClassSVM"]
