"""What applies to any value, and calls of objects that stay in Python."""
