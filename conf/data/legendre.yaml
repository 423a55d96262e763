kind: legendre
n: 100  # rows to train and validate on
order: 10  # Q_f, the order of the random target
noise_variance: 0.1  # σ²
seed: null  # draws the data; by default the study's seed
