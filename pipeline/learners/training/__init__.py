"""Gradient descent on E_aug: one loop, and two trainers that it can drive."""
