name: lasso
alpha: 1.0
