"""RealMLP-TD with 5 folds, or gradient boosting, at their defaults.

python -m benchmarks.peer_tables realmlp|boosting SET SPLIT
"""

import contextlib
import json
import sys
import time

import numpy as np
from sklearn import ensemble, metrics

from benchmarks.sets import numeric, problem


def main():
    peer, name, split = sys.argv[1], sys.argv[2], int(sys.argv[3])
    given = problem(name, split)
    (x, x_test), y_test = numeric(given, one_hot=False), given.test.y.to_numpy()
    kind = "Classifier" if given.classes else "Regressor"
    if peer == "realmlp":
        import pytabkit

        model = getattr(pytabkit, f"RealMLP_TD_{kind}")(n_cv=5, random_state=split, device="cpu")
    else:
        model = getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=split)
    with contextlib.redirect_stdout(sys.stderr):
        start = time.perf_counter()
        predicted = model.fit(x, given.train.y.to_numpy()).predict(x_test)
        result = {"fit_seconds": time.perf_counter() - start}
        if given.classes:
            result["E_out"] = metrics.log_loss(y_test, model.predict_proba(x_test))
            result["wrong"] = float(np.mean(predicted != y_test))
        else:
            result["E_out"] = float(np.mean((predicted - y_test) ** 2))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
