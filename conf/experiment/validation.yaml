# @package _global_
runs: 120000 # targets, each with a data set
n: 35
k: [5, 10, 15, 20, 25] # rows held out as D_v
simple: 2 # the orders of the two models to choose between
complex: 5
order: 3 # Q_f
noise_variance: 0.4 # σ²
