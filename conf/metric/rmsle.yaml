kind: rmsle # the RMSE of log(1 + y), on which scale the model then trains
