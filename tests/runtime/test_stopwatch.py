from dgt.runtime.timing import Stopwatch


def test_an_inner_stage_pauses_the_outer_stage():
    stopwatch = Stopwatch(clock=iter([0, 1, 11, 13]).__next__)
    with stopwatch.stage("train"), stopwatch.stage("search"):
        pass
    assert stopwatch.seconds == {"train": 3, "search": 10}
