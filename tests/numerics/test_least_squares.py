import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from dgt.kernels.gradient import DifferentiableKernelMatrix, RescaledKernelMatrix
from dgt.kernels.weighted import WeightedKernel
from dgt.runtime.resources import Resources
from dgt.solvers.least_squares import ExactProblem, NystromProblem, RegressionRows

RIDGE = 0.3


def compute_reference_matrix(kernels, A, B):
    metrics = {"laplacian": "cityblock", "rbf": "sqeuclidean"}
    return sum(k.amplitude * np.exp(-cdist(A, B, metrics[k.name], w=k.weights)) for k in kernels)


def make_problem(row_count, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(row_count, 4))
    targets = np.sin(X[:, :2]) + 0.3 * random.normal(size=(row_count, 2))
    kernels = (
        WeightedKernel("laplacian", 0.4, random.uniform(0.05, 0.5, 4)),
        WeightedKernel("rbf", 0.7, random.uniform(0.05, 0.5, 4)),
    )
    return kernels, RegressionRows(X, targets, random.uniform(0.5, 2, row_count))


def predict_by_normal_equations(kernels, rows, centers, X):
    values = compute_reference_matrix(kernels, rows.X, centers)
    matrix = values.T @ (values * rows.weights[:, None])
    matrix += RIDGE * compute_reference_matrix(kernels, centers, centers)
    coefficients = np.linalg.solve(matrix, values.T @ (rows.targets * rows.weights[:, None]))
    return compute_reference_matrix(kernels, X, centers) @ coefficients


@pytest.mark.parametrize("is_exact", [True, False])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_left_out_outputs_equal_refits_without_the_group(is_exact, is_grouped):
    kernels, rows = make_problem(60)
    groups = np.random.default_rng(1).integers(100, 125, 60) if is_grouped else np.arange(60)
    centers, resources = rows.X if is_exact else rows.X[:25], Resources(2)
    problem = (
        ExactProblem(kernels, rows, resources)
        if is_exact
        else NystromProblem(kernels, rows, centers, resources)
    )
    solution = problem.solve(RIDGE)
    np.testing.assert_allclose(
        compute_reference_matrix(kernels, rows.X, centers) @ solution.coefficients,
        predict_by_normal_equations(kernels, rows, centers, rows.X),
        atol=1e-3,
    )
    outputs = problem.compute_left_out_outputs(solution, np.arange(60), groups)
    for group in np.unique(groups):
        others, is_member = rows.select_rows(groups != group), groups == group
        expected = predict_by_normal_equations(
            kernels, others, others.X if is_exact else centers, rows.X[is_member]
        )
        np.testing.assert_allclose(outputs[is_member], expected, atol=2e-3)


def test_conjugate_gradients_reach_the_solution_of_all_rows_in_a_few_passes():
    kernels, rows = make_problem(6000)
    sample, centers = rows.select_rows(slice(500)), rows.X[:60]
    order = rows.targets[:, 0].argsort()  # a file may be sorted by its label
    batches = [rows.select_rows(indices) for indices in np.array_split(order, 3)]
    problem = NystromProblem(kernels, sample, centers, Resources(2))
    solution = problem.solve(RIDGE)
    iterate = problem.extend(solution, lambda: batches, rows.weights.sum(), Resources(2))

    values = compute_reference_matrix(kernels, rows.X, centers)
    expected = predict_by_normal_equations(kernels, rows, centers, rows.X)
    start_error, error = (
        np.square(values @ each.coefficients - expected).mean() for each in (solution, iterate)
    )
    assert error < 1e-4 < start_error / 20 and iterate.pass_count <= 6


@pytest.mark.parametrize("name", ["laplacian", "rbf"])
@pytest.mark.parametrize(("column_count", "density"), [(5, 1.0), (200, 1.0), (300, 0.2), (3000, 0.003)])
def test_the_kernel_gradient_matches_finite_differences(name, column_count, density):
    random = np.random.default_rng(0)
    X = random.normal(size=(70, column_count)) * (random.random((70, column_count)) < density)
    weights = random.uniform(0.5, 1.5, column_count) / (column_count * density)
    coefficients = np.triu(random.normal(size=(70, 70))).astype(np.float32)
    matrix = DifferentiableKernelMatrix(
        WeightedKernel(name, 0.8, weights), X if density == 1 else csr_array(X)
    )
    gradient = matrix.compute_gradient(coefficients)

    def compute_objective(weights):
        return np.sum(coefficients * compute_reference_matrix([WeightedKernel(name, 0.8, weights)], X, X))

    assert gradient.log_amplitude == pytest.approx(compute_objective(weights), abs=1e-3)
    for column in np.argsort(-np.count_nonzero(X, axis=0))[:4]:
        factors = np.exp(1e-4 * (np.arange(column_count) == column))
        expected = (compute_objective(weights * factors) - compute_objective(weights / factors)) / 2e-4
        assert gradient.log_weights[column] == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_the_gradient_of_a_common_factor_is_the_sum_over_the_columns():
    random = np.random.default_rng(0)
    X, coefficients = random.normal(size=(40, 3)), np.triu(random.normal(size=(40, 40))).astype(np.float32)
    by_column = DifferentiableKernelMatrix(WeightedKernel("laplacian", 0.8, np.full(3, 0.3)), X)
    expected = by_column.compute_gradient(coefficients)
    gradient = RescaledKernelMatrix(cdist(X, X, "cityblock"), 0.8, 0.3).compute_gradient(coefficients)
    assert gradient.log_amplitude == pytest.approx(expected.log_amplitude, abs=1e-3)
    assert gradient.log_weights[0] == pytest.approx(expected.log_weights.sum(), abs=1e-3)
