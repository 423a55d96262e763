# Ridge regression on the Legendre polynomials L_0..L_Q of one input.
kind: legendre
solver: auto # closed_form where there is one, else gradient
refit: true # deliver a closed form solved again on D_t ∪ D_v; false delivers the folds' fits
scaling: range # a table's input is mapped onto [-1, 1]
# The rest is for solver=gradient.
optimizer: adam # or adamw, sgd, momentum
momentum: 0.9 # of optimizer=momentum
beta2: 0.999
schedule: cosine # or constant
batch_size: auto
precision: auto
by_size:
  - rows: 0
    trials: 128
    batch_size: full
    space:
      order: range(1,21)
      lam: tag(log,interval(1e-4,100))
      iterations: 1000
      lr: 0.1
