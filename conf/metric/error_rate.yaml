kind: error_rate # the share of rows in the wrong class, or with the wrong sign where the target is ±1
