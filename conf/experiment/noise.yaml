# @package _global_
runs: 10000 # targets, each with a data set
n: 15
simple: 2 # the orders of the two models
complex: 10
low_order: 10 # Q_f of the noisy target
noise_variance: 0.1 # its σ²
high_order: 50 # Q_f of the noiseless target
