kind: sine
n: 100  # rows to train and validate on
noise_variance: 0.1  # σ²
seed: null  # draws the data; by default the study's seed
