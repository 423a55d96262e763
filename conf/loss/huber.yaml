kind: huber # half the squared error up to delta, and linear beyond
delta: auto # in the target's unit; auto is the target's median absolute deviation
