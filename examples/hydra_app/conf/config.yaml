defaults:
  - model: ridge
  - _self_

folds: 5

hydra:
  sweeper:
    params:
      model: ridge,lasso
      model.alpha: tag(log, interval(1e-3, 10))
