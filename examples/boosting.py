"""Sweep scikit-learn's gradient boosting on Occam's folds:

occam sweep objective=examples/boosting.py:train data=diabetes \\
    'space.learning_rate=tag(log,interval(0.02,0.3))' space.max_leaf_nodes=4,8,16
"""

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor


def train(fold, trial, **settings):
    kind = HistGradientBoostingClassifier if fold.classes else HistGradientBoostingRegressor
    model = kind(random_state=trial.seed, **settings).fit(fold.x_train, fold.y_train, fold.weight)
    return (model.predict_proba if fold.classes else model.predict)(fold.x_predict)
