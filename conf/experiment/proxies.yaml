# @package _global_
runs: 5000 # targets, each with a data set
n: 40
k: 10 # of which this many are D_v
order: 10 # Q_f
noise_variance: 0.25 # σ²
model_order: [2, 3, 4, 6, 8, 10] # the fits to choose from: each of these orders
lam: [0, 0.01, 0.1, 1, 10, 100] # with each of these λ
aug_lam: 0.5 # the one λ with which E_aug scores them all
bound_n: [20, 50, 100, 200, 500, 1000] # sizes at which the VC bound meets the real gap
delta: 0.05 # the bound fails with at most this probability
