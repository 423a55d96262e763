kind: legendre
n: 100  # rows to train and validate on
order: 10  # Q_f, the order of the random target
noise_variance: 0.1  # σ²
