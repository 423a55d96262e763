# @package _global_
runs: 20000 # data sets behind the expected E_out
n: 7 # points, to which the line w_0 + w_1 x is fitted
order: 1 # Q_f
noise_variance: 1 # σ²
share: [0.15, 0.5, 2] # C as a multiple of wᵀw at w_lin: an upper bound below 1, a lower one above
