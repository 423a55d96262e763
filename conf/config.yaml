defaults:
  - _self_
  - data: legendre
  - model: mlp
  - regularizer: l2
  - loss: auto
  - metric: loss
  - validation: auto
  - sampler: tpe
  - pruner: auto
  - stopping: early
  - executor: local

name: null # by default derived from all that affects results, except `trials`
note: null # a few words on the study, shown in MLflow
tags: {} # as in tags.team=vision
seed: 0
trials: auto # by the data's size (see model.by_size); sampler=grid runs its whole grid
timeout: null # seconds after which the sweep ends with its best result so far
trial_timeout: null # seconds after which a trial of your own objective counts as failed
direction: auto # minimize, maximize or a list of them, for what your own objective returns
rule: path # the λ path chooses λ; one_se takes a larger λ on it; min takes the best trial as it is
lam_path: true # train the best trial again along λ; without that, rule=path is min
# ensemble: a weighted mean of the best runs and, for an mlp on a table, of the baselines.
# networks: the same without the baselines. winner: the best run, as for closed forms and rule=one_se.
deliver: auto
refit: auto # train the delivered model again on all rows; auto does under a time split, without a test file
workers: auto # every core
device: cpu # or cuda, or auto
store: mlruns
tracking:
  uri: null # an MLflow server or PostgreSQL; by default MLFLOW_TRACKING_URI, or else the store
  optuna: null # a database that gets a copy of the Optuna study

# Each key takes a value, 16,32,64 or range(1,5) or tag(log,interval(1e-4,10)).
# Keys left out take the model's defaults, from model.by_size.
space: {}
when: {} # when.momentum.optimizer=momentum sweeps a key only where another has that value
queue: [] # settings to try first, as in [{lam: 0.1, depth: 2}]
