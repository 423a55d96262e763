"""A quick version of benchmarks/honesty.py, with the default sampler and pruner."""

import pandas as pd

from benchmarks.honesty import trial

SMALL = ["trials=32", "space.depth=1", "space.width=16", "space.iterations=100", "model.copies=1"]


def test_the_corrected_error_is_unbiased_and_the_intervals_cover():
    found = pd.DataFrame([trial(seed, SMALL) for seed in range(30)])
    assert found.raw.mean() < 0
    assert found.raw.mean() < found.corrected.mean()
    assert abs(found.corrected.mean()) < 2 * found.corrected.sem()
    assert found["E_out covers"].mean() >= 0.85
    assert found["beats constant"].mean() > 0.5


def test_pure_noise_is_never_said_to_beat_the_constant():
    assert not any(trial(seed, SMALL, signal=False)["beats constant"] for seed in range(10))
