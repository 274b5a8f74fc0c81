import pytest


def test_fit_on_a_cluster_sends_chunks_and_gives_the_model_of_threads(
    cli, make_blobs, write_csv_file, monkeypatch
):
    pytest.importorskip("distributed")
    from dgt.runtime.dask_executor import DaskExecutor

    job_counts, map_items = [], DaskExecutor.map

    def count_jobs(self, function, shared, items, *arguments):
        job_counts.append(len(items))
        return map_items(self, function, shared, items, *arguments)

    monkeypatch.setattr(DaskExecutor, "map", count_jobs)
    path = write_csv_file(*make_blobs(4500))
    predictions = []
    for options in ([], ["--scheduler", "local"]):
        cli("fit", path, "-o", "model.dgt", "--method", "chunk-tree", "--C", 1, "--jobs", 1, *options)
        predictions.append(cli("predict", "model.dgt", path, "--probabilities").stdout)
    assert max(job_counts) > 1
    assert predictions[0] == predictions[1]


def test_a_scheduler_with_another_method_is_a_usage_error(cli, make_blobs, write_csv_file):
    result = cli("fit", write_csv_file(*make_blobs()), "-o", "model.dgt", "--scheduler", "local", code=2)
    assert "requires --method chunk-tree" in result.stderr
