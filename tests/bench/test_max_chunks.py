from dgt.runtime.executors import ThreadExecutor


def test_max_chunks_limits_the_concurrent_chunks_and_changes_no_score(cli, data_path, tmp_path, monkeypatch):
    batch_sizes, map_items = [], ThreadExecutor.map

    def record_batch_size(self, function, shared, items, *arguments):
        batch_sizes.append(len(items))
        return map_items(self, function, shared, items, *arguments)

    monkeypatch.setattr(ThreadExecutor, "map", record_batch_size)
    (tmp_path / "first.toml").write_text("only_folds = [0]\nset.chunk_size = 10")
    arguments = ["run", "--config", "first.toml", "--dataset", data_path, "--method", "chunk-tree", "--json"]
    (unlimited,) = cli(*arguments).records
    assert max(batch_sizes) == 6
    batch_sizes.clear()
    (limited,) = cli(*arguments, "--set", "max_chunks=2").records
    assert max(batch_sizes) == 2
    assert (limited["confusion"], limited["details"]) == (unlimited["confusion"], unlimited["details"])
