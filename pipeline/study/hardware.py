"""Where a study trains: on which device, and with how many workers."""

import shutil
from dataclasses import replace
from importlib.metadata import version

from pipeline.core.provenance import card
from pipeline.core.split import Split
from pipeline.errors import InputError
from pipeline.executors.resources import available_cores
from pipeline.search.space import at_share, largest
from pipeline.study.settings import Settings

WORKER_BYTES = 2**28  # an interpreter, and a full stack of small trials
# On an H100: the seconds to start, its speed in cores, and the seconds for a step of any size.
GPU_START, GPU_CORES, GPU_STEP = 6.0, 25, 4e-4


def uses_gpu(settings: Settings, split: Split) -> bool:
    if settings.learner.device == "cpu":
        return False
    if settings.device == "cuda":
        # Where both look right, only the worker spends seconds on importing torch.
        if card() == "unknown" or version("torch").endswith("+cpu"):
            from pipeline.learners.training.stacked.gpu import require_card

            require_card()
        return True
    if not (shutil.which("nvidia-smi") and gpu_pays(settings, split)):
        return False
    import torch

    return torch.cuda.is_available()


def gpu_pays(settings: Settings, split: Split) -> bool:
    typical = {key: at_share(d, 0.5) for key, d in settings.space.items()}
    trials, learner = int(settings.trials), replace(settings, device="cpu").learner
    work = trials * learner.cost(typical, split).seconds
    steps = -(-trials // settings.sampler.wave) * learner.cost(largest(settings.space), split).steps
    cores = available_cores() if settings.workers == "auto" else settings.workers
    return steps > 0 and GPU_START + max(work / GPU_CORES, steps * GPU_STEP) < work / cores


def workers(settings: Settings, split: Split, free: int) -> int:
    """As many as asked for, or as there are cores, while their data and stacks fit in memory."""
    folds = [*split.folds, *([split.whole] if split.whole else [])]
    data = sum(rows.x.nbytes for fold in folds for rows in (fold.train, fold.val, fold.test))
    trial = settings.learner.cost(largest(settings.space), split).memory
    wanted = available_cores() if settings.workers == "auto" else settings.workers
    if settings.executor.kind == "ray":  # each stack is weighed against the cluster's own nodes
        return wanted
    if data + trial > free:
        fix = "space.order" if settings.model.closed_form else "space.width or space.depth"
        raise InputError(
            f"The largest trial needs {(data + trial) / 1e9:.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB is free. Lower {fix}, model.batch_size or validation.folds."
        )
    fitting = max(1, free // (data + trial + WORKER_BYTES))
    return min(wanted, fitting)
