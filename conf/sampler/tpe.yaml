# Tree-structured Parzen estimators: each wave learns from those before it.
kind: tpe
wave: 16 # trials asked for, trained and recorded together
startup: 16 # random trials before the model takes over
multivariate: true
