# @package _global_
runs: 500000 # data sets
n: 2
noise_variance: 0 # σ²
lam: [0.1] # λ of each regularised line
