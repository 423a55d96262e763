kind: r2 # the share of the target's variance that is explained
