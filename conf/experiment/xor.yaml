# @package _global_
depth: [1, 2, 4] # hidden layers
width: [2, 4, 16, 100]
runs: 200 # random starts of each shape
wide_runs: 30 # at most this many from width 64 on, where a start costs far more
iterations: 2000
lr: 0.01 # of plain SGD on J, the sum of the four squared errors
tolerance: 1e-6 # a start has solved XOR when J is below this
