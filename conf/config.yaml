defaults:
  - _self_
  - data: legendre
  - model: mlp
  - regularizer: l2
  - validation: auto
  - sampler: tpe
  - pruner: quantile
  - stopping: early
  - executor: local

name: null # by default derived from all that affects results, except `trials`
seed: 0
trials: auto # by the data's size (see model.by_size); sampler=grid runs its whole grid
timeout: null # seconds after which the sweep ends with its best result so far
rule: min # or one_se: the most regularised trial within one standard error of the best
lam_path: true # retrain the winner along λ, to see how sure the choice of λ is
refit: auto # train the delivered model again on all rows; auto does under a time split
workers: auto # one process for each core
device: cpu # or cuda, or auto
store: mlruns
tracking:
  uri: null # an MLflow server or PostgreSQL; by default MLFLOW_TRACKING_URI, or else the store
  optuna: null # a database that gets a copy of the Optuna study

# Each key takes a value, 16,32,64 or range(1,5) or tag(log,interval(1e-4,10)).
# Keys left out take the model's defaults, from model.by_size.
space: {}
