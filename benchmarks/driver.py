"""What a trial costs the driver, which limits how many workers it can feed.

python -m benchmarks.driver [key=value ...]     such as executor=ray or tracking.uri=ADDRESS

The trials are tiny but have full curves. Times are the driver's processor time, without its
workers', and the fixed cost of a short study is taken off.
"""

import os
import sys
import time
from tempfile import TemporaryDirectory

from benchmarks.harness import QUIET, header, row

TINY = ["space.iterations=32", "space.width=4", "space.depth=1", "pruner=none", "lam_path=false"]
SHORT = 32
CASES = [("tpe", 256, 16), ("tpe", 2048, 64), ("random", 2048, 256)]


def spent(sampler: str, trials: int, wave: int) -> tuple[float, float]:
    """Seconds in all, and those of them that went on recording."""
    from pipeline import api
    from pipeline.tracking.catalog import look_up

    words = [f"sampler={sampler}", f"trials={trials}", f"sampler.wave={wave}", *TINY, *sys.argv[1:]]
    with TemporaryDirectory() as store:
        began = time.process_time()
        study = api.sweep(settings=words, store=store, name=f"driver-{os.urandom(4).hex()}")
        seconds = time.process_time() - began
        return seconds, look_up(study.store, study.name).selection_run().metrics["seconds/tracking"]


def main() -> None:
    os.environ.update(QUIET, OPENBLAS_NUM_THREADS="1")
    spent("tpe", SHORT, 16)  # loads the libraries
    header("Sampler", "Trials", "Wave", "Recording, ms", "The rest, ms", "Trials a second")
    for sampler, trials, wave in CASES:
        short, long = spent(sampler, SHORT, wave), spent(sampler, SHORT + trials, wave)
        total, recording = (1000 * (b - a) / trials for a, b in zip(short, long, strict=True))
        row(sampler, trials, wave, recording, total - recording, 1000 / total)


if __name__ == "__main__":
    main()
