kind: rmse # the root of the mean squared error
