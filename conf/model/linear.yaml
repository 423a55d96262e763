# A linear model: ridge regression, or logistic regression for classes.
kind: linear
solver: auto # closed_form where there is one, else gradient
refit: true # deliver a closed form solved again on D_t ∪ D_v; false delivers the folds' fits
scaling: auto # none on synthetic targets and standard on tables
# The rest is for solver=gradient.
optimizer: adam # or adamw, sgd, momentum
momentum: 0.9 # of optimizer=momentum
beta2: 0.999
schedule: cosine # or constant
batch_size: auto
precision: auto
by_size:
  - rows: 0
    trials: 64
    batch_size: full
    space:
      lam: tag(log,interval(1e-4,1e4))
      iterations: 1000
      lr: 0.1
  - rows: 1000
    trials: 32
    batch_size: 512
