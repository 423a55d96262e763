# @package _global_
runs: 40 # data sets
n: 50 # noisy points of sin(πx) in each
k: 25 # of which this many are D_v
noise_variance: 0.25 # σ²
depth: 3
width: 48
iterations: 3000
lr: 0.001 # of Adam
