# The textbook network: ReLU layers, a linear output and a constant learning rate.
kind: plain_mlp
activation: relu # or silu
embedding: 0 # learnt sin(ωx + φ) features for each numeric input
gates: false # a learnt, penalised factor on each input
zero_start: false # start the output layer and the embedding's weights at 0
copies: 1 # networks on each fold, which predict as their mean
scaling: auto # none on synthetic targets and standard on tables; or robust
optimizer: adam # or adamw, sgd, momentum
momentum: 0.9 # of optimizer=momentum
beta2: 0.999
schedule: constant # or cosine
batch_size: auto # from by_size; a number of rows, or full
dropout: 0 # the share of hidden units that each step leaves out
precision: auto # float32; or float64, or mixed: bfloat16 products in wide layers
by_size: # defaults from this many rows on; later entries amend earlier ones
  - rows: 0
    trials: 128
    batch_size: full
    space:
      depth: range(1,5)
      width: 8,16,32,64
      lam: tag(log,interval(1e-4,10))
      iterations: tag(log,interval(200,2000))
      lr: tag(log,interval(1e-3,3e-2))
  - rows: 256
    trials: 64
    batch_size: 128
    space:
      width: 16,32,64,128
      lam: tag(log,interval(1e-3,100))
  - rows: 5000
    trials: 32
    batch_size: 256
    space:
      width: 32,64,128
      iterations: tag(log,interval(2000,10000))
      lr: tag(log,interval(3e-4,1e-2))
