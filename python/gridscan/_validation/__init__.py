"""Validation of arguments, and their conversion to the arrays that the backends read."""
