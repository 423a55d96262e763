"""A quick version of benchmarks/honesty.py, with the default sampler and pruner."""

import pandas as pd

from benchmarks.honesty import trial

SMALL = ["trials=32", "space.depth=1", "space.width=16", "space.iterations=100", "model.copies=1"]


def test_the_corrected_error_is_unbiased_and_the_intervals_cover():
    found = pd.DataFrame([trial(seed, SMALL) for seed in range(60)])
    raw, corrected = found.raw / found.truth, found.corrected / found.truth
    assert raw.mean() < corrected.mean() - 0.01
    assert abs(corrected.mean()) < 0.06
    assert corrected.std() < 0.3  # or a noisier estimate could pass by luck
    assert found["E_val_corrected covers"].mean() >= 0.85
    assert found["E_out covers"].mean() >= 0.85
    assert found["beats constant"].mean() > 0.5


def test_pure_noise_is_never_said_to_beat_the_constant():
    assert not any(trial(seed, SMALL, signal=False)["beats constant"] for seed in range(10))
