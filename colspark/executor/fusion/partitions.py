"""Runs a kernel whose first step is a function of a whole partition."""
