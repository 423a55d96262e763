# Ω = Σ φ(w), for your own φ. Its keyword arguments are keys under space.
kind: custom
penalty: null # FILE.py:NAME or MODULE:NAME of penalty(w, ...), entry by entry in torch
biases: auto # penalised on synthetic targets, as in the theory, and free on tables
