kind: xor
n: 100  # noisy draws of the four 0/1 corners
noise_variance: 0.01  # σ²
seed: null  # draws the data; by default the study's seed
