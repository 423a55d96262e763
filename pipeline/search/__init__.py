"""Proposing trials."""
