# Tree-structured Parzen estimators: each wave learns from those before it.
kind: tpe
wave: 8 # trials asked for, trained and recorded together
startup: 8 # random trials before the model takes over
multivariate: true
