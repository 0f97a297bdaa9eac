"""Runs that are made again to learn about the model. They are neither stored nor charged."""
