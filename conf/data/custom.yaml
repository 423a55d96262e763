# Your own target function, with x uniform on [-1, 1] in each input.
kind: custom
function: null  # FILE.py:NAME or MODULE:NAME of f(x), from a numpy [rows, inputs] to [rows]
inputs: 1
n: 100  # rows to train and validate on
noise_variance: 0.1  # σ²
seed: null  # draws the data; by default the study's seed
