# @package _global_
runs: 16 # data sets
n: 160 # noisy points of sin((x₁ + … + x₁₀) / 2) in each, with x uniform on [−1, 1]¹⁰
k: 80 # of which this many are D_v
noise_variance: 0.25 # σ²
width: [1, 2, 4, 6, 8, 12, 16, 32, 64] # of the one hidden layer
lam: [0.3, 1, 3, 10] # D_v chooses among these and 0
iterations: 2000
lr: 0.02 # of Adam, at the start of a cosine schedule
