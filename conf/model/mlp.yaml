# The same network as plain_mlp, in its most accurate recipe.
kind: mlp
activation: silu # or relu
embedding: 4 # learnt sin(ωx + φ) features for each numeric input; space.frequency scales ω
scaling: robust # or standard, or none
optimizer: adam # or sgd
beta2: 0.95
schedule: cosine # or constant
batch_size: auto # from by_size; a number of rows, or full
precision: auto # float32, float64, or mixed: bfloat16 products in wide networks
by_size: # defaults from this many rows on; later entries amend earlier ones
  - rows: 0
    trials: 128
    batch_size: full
    space:
      depth: range(1,4)
      width: 16,32,64
      lam: tag(log,interval(1e-4,10))
      iterations: tag(log,interval(100,1000))
      lr: tag(log,interval(3e-3,1e-1))
      frequency: tag(log,interval(0.1,10))
  - rows: 200
    trials: 48
    batch_size: 128
