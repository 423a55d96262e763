"""The families of models. Each owns its settings, its keys of the space, and its learner."""
