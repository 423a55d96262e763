# Your own torch.nn.Module. Its function's keyword arguments are keys under space.
kind: custom
build: null # FILE.py:NAME or MODULE:NAME of build(inputs, outputs, ...)
vmap: auto # stack a trial's folds by torch.func where that works and pays; or true, false
scaling: auto # standard, but none on synthetic targets and pixels (range if they pass 32); or robust
optimizer: adam # or adamw, sgd, momentum
momentum: 0.9 # of optimizer=momentum
beta2: 0.999
schedule: cosine # or constant
batch_size: auto # from by_size; a number of rows, or full
precision: auto # float32, or float64
copies: 1 # modules for each fold, which predict as an ensemble
by_size: # defaults from this many rows on; later entries amend earlier ones
  - rows: 0
    trials: 32
    batch_size: full
    space:
      lam: tag(log,interval(1e-4,10))
      iterations: tag(log,interval(200,1000))
      lr: tag(log,interval(1e-3,3e-2))
  - rows: 256
    batch_size: 128
    space:
      lam: tag(log,interval(1e-3,100))
  - rows: 5000
    batch_size: 256
    space:
      iterations: tag(log,interval(1000,5000))
      lr: tag(log,interval(3e-4,1e-2))
