# As quantile. A grid is for measuring, so it prunes nothing unless one of these keys is changed.
kind: auto
keep: 0.75
warmup: 0.2
