# @package _global_
runs: 50000 # targets, each with a data set
n: 30
model_order: 15
lam: range(0,2.51,0.02)
noise_variance: [0, 0.25, 0.5] # σ² in the first panel
fixed_order: 15 # Q_f in the first panel
order: [15, 30, 100] # Q_f in the second panel
fixed_noise_variance: 0 # σ² in the second panel
