# @package _global_
runs: 50000 # in each cell
n: range(60,131,5)
simple: 2 # the orders of the two models
complex: 10
noise_variance: range(0,2.51,0.25) # σ² in the first map
fixed_order: 20 # Q_f in the first map
order: range(0,101,5) # Q_f in the second map
fixed_noise_variance: 0.1 # σ² in the second map
