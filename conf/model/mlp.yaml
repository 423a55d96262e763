# The same network as plain_mlp, in its most accurate recipe.
kind: mlp
activation: silu # or relu
embedding: auto # learnt sin(ωx + φ) for each numeric input: 4, or fewer past 32 such inputs
gates: true # a learnt, penalised factor on each input
zero_start: true # start the output layer and the embedding's weights at 0
copies: auto # the most networks on each fold that a delivered trial is the mean of; from by_size
search_copies: auto # networks on each fold in the search and the λ path; from by_size, or as copies
scaling: auto # from by_size: robust or sparse; or standard, or none
optimizer: adam # or adamw, sgd, momentum
momentum: 0.9 # of optimizer=momentum
beta2: auto # from by_size
schedule: cosine # or constant
batch_size: auto # from by_size; a number of rows, or full
dropout: 0 # the share of hidden units that each step leaves out
precision: auto # float32; or float64, or mixed: bfloat16 products in wide layers
by_size: # defaults from this many rows (and classes) on; later entries amend earlier ones
  - rows: 0
    trials: 128
    scaling: robust
    beta2: 0.95
    batch_size: full
    copies: 2
    space:
      depth: range(1,4)
      width: 8,16,32
      lam: tag(log,interval(1e-4,10))
      iterations: tag(log,interval(200,1000))
      lr: tag(log,interval(5e-3,1e-1))
      frequency: tag(log,interval(0.5,20))
  - rows: 150
    trials: 16
    scaling: sparse
    beta2: 0.999
    batch_size: 64
    copies: 4
    space:
      depth: 1,2
      width: 16,32,64
      lam: tag(log,interval(1e-3,10))
      iterations: tag(log,interval(400,2000))
      lr: tag(log,interval(5e-3,5e-2))
      frequency: tag(log,interval(0.5,30))
  - rows: 150
    classes: 5
    space:
      width: 32,64
  - rows: 1500
    trials: 12
    batch_size: 128
    space:
      depth: 1,2,3
      iterations: tag(log,interval(500,2500))
  - rows: 5000
    search_copies: 1
    batch_size: 256
    space:
      lam: tag(log,interval(1e-3,30))
      depth: 2,3
      width: 32,64
      iterations: tag(log,interval(1500,6000))
      lr: tag(log,interval(3e-3,3e-2))
  - rows: 50000
    batch_size: 512
    space:
      width: 32,64,128
      iterations: tag(log,interval(4000,16000))
      lr: tag(log,interval(2e-3,2e-2))
