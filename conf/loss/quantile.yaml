kind: quantile # the pinball loss
level: 0.5 # the share of targets that should fall below the prediction
