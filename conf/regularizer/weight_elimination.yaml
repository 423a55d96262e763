# @package _global_
# Ω = Σ w² / (β² + w²).
regularizer:
  kind: weight_elimination
  biases: auto # penalised on synthetic targets, as in the theory, and free on tables
space:
  beta: tag(log,interval(0.03,3))
