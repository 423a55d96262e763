# Ends a trial whose best E_val lags behind the finished trials of earlier waves.
kind: quantile
keep: 0.75 # it must do as well as this share of them did, at the same share of their budgets
warmup: 0.2 # the share of its budget that every trial gets
