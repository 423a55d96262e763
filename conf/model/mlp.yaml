# The same network as plain_mlp, in its most accurate recipe.
kind: mlp
activation: silu # or relu
embedding: auto # learnt sin(ωx + φ) for each numeric input: 4, or fewer past 64 such inputs
gates: true # a learnt, penalised factor on each input
zero_start: true # start the output layer and the embedding's weights at 0
copies: auto # networks on each fold, which predict as their mean; from by_size
scaling: robust # or standard, or none
optimizer: adam # or sgd
beta2: 0.95
schedule: cosine # or constant
batch_size: auto # from by_size; a number of rows, or full
dropout: 0 # the share of hidden units that each step leaves out
precision: auto # float32; or float64, or mixed: bfloat16 products in wide layers
by_size: # defaults from this many rows on; later entries amend earlier ones
  - rows: 0
    trials: 128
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
    trials: 32
    batch_size: 64
    copies: 4
    space:
      depth: 1,2
      width: 16,32,64
      iterations: tag(log,interval(400,2000))
      lr: tag(log,interval(5e-3,5e-2))
      frequency: tag(log,interval(0.3,30))
  - rows: 1500
    batch_size: 128
    space:
      depth: 1,2,3
      lam: tag(log,interval(1e-3,30))
      iterations: tag(log,interval(600,3000))
  - rows: 5000
    trials: 24
    batch_size: 256
    space:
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
