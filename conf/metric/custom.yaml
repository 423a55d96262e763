kind: custom
function: null # FILE.py:NAME or MODULE:NAME of metric(y, predicted), or of a scikit-learn scorer
