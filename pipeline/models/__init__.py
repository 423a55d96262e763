"""The models. Each owns its settings, its keys of the space, and the learner that fits it."""
