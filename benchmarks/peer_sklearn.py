"""scikit-learn's grid search over MLPRegressor, on the same grid, folds and steps. It logs nothing.

python -m benchmarks.peer_sklearn JOB.json
"""

import json
import math
import sys
from pathlib import Path

import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def main():
    job = json.loads(Path(sys.argv[1]).read_text())
    rows, grid = pd.read_csv(job["path"]).to_numpy("float32"), job["grid"]
    trained = len(rows) * 4 // 5
    epochs = round(grid["iterations"][0] / math.ceil(trained / job["batch"]))
    net = MLPRegressor(
        batch_size=job["batch"],
        learning_rate_init=grid["lr"][0],
        max_iter=epochs,
        n_iter_no_change=epochs,
    )
    values = {
        "mlpregressor__hidden_layer_sizes": [
            (w,) * d for d in grid["depth"] for w in grid["width"]
        ],
        "mlpregressor__alpha": [lam * job["batch"] / trained for lam in grid["lam"]],
    }
    model = make_pipeline(StandardScaler(), net)
    search = GridSearchCV(model, values, scoring="neg_mean_squared_error", n_jobs=-1, refit=False)
    print(json.dumps({"E_val": -float(search.fit(rows[:, :-1], rows[:, -1]).best_score_)}))


if __name__ == "__main__":
    main()
