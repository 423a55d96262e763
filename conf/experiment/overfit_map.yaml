# @package _global_
runs: 50000 # in each cell
n: range(60,131,5)
simple: 2 # the orders of the two models
complex: 10
noise_variance: range(0,2.51,0.25) # σ² in the first map
fixed_order: 20 # Q_f in the first map
# Q_f in the second map, finer where it passes the orders of the two models
order: [0, 1, 2, 3, 4, 5, 7, 9, 10, 11, 12, 13, 15, 17, 20, 25, 30, 40, 50, 60, 70, 80, 90, 100]
fixed_noise_variance: 0.1 # σ² in the second map
