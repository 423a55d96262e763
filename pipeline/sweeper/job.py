"""The app's task function as a trial, in whichever process the launcher runs it."""

import pickle
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from pipeline.core.settings.check import flatten
from pipeline.core.trial import Fit, Trial
from pipeline.core.used import watching
from pipeline.errors import InputError
from pipeline.learners.handles import RunningTrial, Search
from pipeline.store import fields


@dataclass
class Job:
    """It returns and raises what the app does, for Hydra's callbacks. Its fit goes to a file."""

    task: Callable[[Any], Any]
    search: Search
    folder: Path  # which the launcher's processes share with the sweep
    trials: dict[int, Trial] = field(default_factory=dict)  # of the wave in hand

    def __call__(self, config: Any) -> Any:
        running = RunningTrial(self.trials[int(HydraConfig.get().job.num)], self.search)
        plain: Any = OmegaConf.to_container(config)  # ${oc.env:...} may be a secret
        returned, raised, began = [], [], perf_counter()

        def call() -> Fit:
            try:
                returned.append(self.task(config))
            except Exception as failure:
                raised.append(failure)
                raise InputError(
                    "".join(traceback.format_exception(failure, limit=-3))
                ) from failure
            return running.returned(returned[0], "The app")

        with watching() as used:
            fit = running.run(call, scored=True)
        params = fields.encode(dict(flatten(plain))) | fit.logged.get("params", {})
        fit = replace(
            fit, logged=fit.logged | {"params": params}, used=used, seconds=perf_counter() - began
        )
        (self.folder / str(fit.number)).write_bytes(pickle.dumps(fit))
        if raised and fit.score.status == "failed":
            raise raised[0]
        return returned[0] if returned else fit.metrics.get("E_val")

    def fit(self, number: int) -> Fit | None:
        """That of a job that has ended, or None if it never reached the app."""
        if not (file := self.folder / str(number)).exists():
            return None
        fit = pickle.loads(file.read_bytes())
        file.unlink()
        return fit
