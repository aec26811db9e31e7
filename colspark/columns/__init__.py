"""Python values to and from Arrow memory, exactly. May import `core`."""
