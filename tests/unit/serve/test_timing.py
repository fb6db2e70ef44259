from drydock.serve.models.timing import descend

START, OPTIONS = {"gate": 0, "down": 0, "fixed": 0}, {"gate": [0, 1, 2], "down": [0, 1], "fixed": [0]}


def timed_by(times):
    return lambda trials: [times[trial["gate"], trial["down"]] for trial in trials]


def test_each_config_is_judged_beside_those_that_have_won():
    times = {(0, 0): 100, (1, 0): 95, (2, 0): 90, (0, 1): 98, (2, 1): 93}
    assert descend(START, OPTIONS, timed_by(times)) == START | {"gate": 2}


def test_a_gain_within_the_noise_changes_nothing():
    times = {(0, 0): 100, (1, 0): 99.95, (2, 0): 120, (0, 1): 100}
    assert descend(START, OPTIONS, timed_by(times)) == START


def test_a_gain_that_does_not_come_again_changes_nothing():
    timings = iter([[150, 105], [100, 105]])
    assert descend(START, {"down": [0, 1]}, lambda trials: next(timings)) == START
