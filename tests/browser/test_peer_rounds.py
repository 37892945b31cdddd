"""How `bench.peer` turns timings into a result, on made-up processes."""

from contextlib import contextmanager

from bench.peer import contest


def test_one_slow_process_widens_the_spread_and_leaves_the_median(monkeypatch):
    speeds = {"ours.js": iter([160, *[100] * 6]), "peer.js": iter([400] * 7)}

    @contextmanager
    def driving(driver, module):
        answers = {"prepare": None, "output": "", "time": {"all": next(speeds[module])}}
        yield lambda name, argument: answers[name]

    monkeypatch.setattr(contest, "driving", driving)
    assert list(contest.in_turns("chromium", {"ours.js": {}, "peer.js": {}})) == [
        "  all: 100.00 ms against 400.00, 4.00 times as fast; 7 rounds gave 2.5 to 4.0"
    ]
