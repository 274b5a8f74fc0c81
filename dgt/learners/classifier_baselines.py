"""Baselines from scikit-learn. Each grid lists its most regularized value first."""

from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from dgt.learners.classifier import ClassifierMethod

LOGISTIC = ClassifierMethod(LogisticRegression, {"max_iter": 1000}, {"C": (0.01, 0.1, 1.0, 10.0, 100.0)})
FOREST = ClassifierMethod(
    RandomForestClassifier, grid={"min_samples_leaf": (5, 1), "max_features": ("sqrt", 0.5)}
)
# Early stopping would hold out training rows, and its stratified split rejects a class with one row.
BOOSTING = ClassifierMethod(
    HistGradientBoostingClassifier,
    {"early_stopping": False},
    {"learning_rate": (0.03, 0.1, 0.3), "max_leaf_nodes": (7, 31)},
)
KNN = ClassifierMethod(KNeighborsClassifier, grid={"n_neighbors": (25, 15, 9, 5, 3, 1)})
