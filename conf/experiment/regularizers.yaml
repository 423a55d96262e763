# @package _global_
runs: 5000 # targets, each with a data set
n: 30
order: [3, 15] # Q_f
noise_variance: 0.5 # σ²
model_order: 15
network: # weight decay beside weight elimination, on noisy draws of sin(πx)
  runs: 32
  n: 30
  noise_variance: 0.25
  depth: 2
  width: 24
  iterations: 2000
  lr: 0.02 # of Adam, on a cosine schedule
  lam: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3]
  beta: 0.3 # β in Σ w²/(β² + w²)
  threshold: 0.01 # a weight smaller than this counts as eliminated
