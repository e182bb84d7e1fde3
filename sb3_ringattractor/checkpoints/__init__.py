"""A model file format that loads without running code, and the pretrained agents that are stored in it."""
