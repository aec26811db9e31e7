"""What a rule may note about a kernel, for its last checks and for its caller."""

# Its functions have a loop; and one that may take long, so that compiling pays even for a few rows.
LOOPS, LONG_LOOPS = "loops", "long loops"
DRAWS = "draws random numbers"
# It reads a captured container; code that it leaves out might change a container.
READS_CONTAINER, MAY_MUTATE = "reads a captured container", "may mutate"
