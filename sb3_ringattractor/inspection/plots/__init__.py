"""Matplotlib figures of an agent's ring, encoding and values."""
