# @package _global_
n: 15
order: 3 # Q_f
noise_variance: 0.25 # σ²
model_order: 10
hard_order: 2 # the hard constraint sets the weights above this order to 0
lam: [0, 0.01, 1, 100] # the fits to draw
