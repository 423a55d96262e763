"""An ordinary Optuna script. Occam takes its objective as it is:

occam sweep objective=examples/optuna_objective.py:objective direction=maximize
"""

import optuna
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


def objective(trial):
    x, y = load_wine(return_X_y=True)
    if trial.suggest_categorical("classifier", ["svc", "neighbours"]) == "svc":
        model = SVC(C=trial.suggest_float("C", 1e-3, 1e3, log=True))
    else:
        model = KNeighborsClassifier(trial.suggest_int("k", 1, 60))
    scores = cross_val_score(make_pipeline(StandardScaler(), model), x, y)
    trial.set_user_attr("worst_fold", scores.min())
    return scores.mean()


if __name__ == "__main__":
    study = optuna.create_study(direction="maximize")
    study.optimize(objective, n_trials=32)
    print(study.best_params)
