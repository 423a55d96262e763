kind: squared_log # (log(1 + prediction) − log(1 + y))², which metric=rmsle implies
