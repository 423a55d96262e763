name: ridge
alpha: 1.0
