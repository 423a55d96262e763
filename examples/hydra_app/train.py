"""An ordinary Hydra app. One word makes Occam its sweeper:

python examples/hydra_app/train.py -m hydra/sweeper=occam
"""

import hydra
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import KFold

import pipeline

MODELS = {"ridge": Ridge, "lasso": Lasso}


@hydra.main(config_path="conf", config_name="config")
def main(cfg):
    x, y = load_diabetes(return_X_y=True)
    errors = []
    for train, val in KFold(cfg.folds).split(x):
        model = MODELS[cfg.model.name](cfg.model.alpha).fit(x[train], y[train])
        errors.append(np.mean((model.predict(x[val]) - y[val]) ** 2))
        if trial := pipeline.current_trial():  # only for curves and pruning
            trial.report(np.mean(errors), len(errors))
    return np.mean(errors)


if __name__ == "__main__":
    main()
