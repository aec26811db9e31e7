"""A stage's kernel: one loop over a batch that runs its steps and feeds its sink."""
