"""What a rule may note about a kernel, for its last checks and for its caller."""

# Its functions have a loop; and one that may take long, so that compiling pays even for a few rows.
LOOPS, LONG_LOOPS = "loops", "long loops"
DRAWS = "draws random numbers"
# It reads a captured container; code that it leaves out might change a container.
READS_CONTAINER, MAY_MUTATE = "reads a captured container", "may mutate"
# It changes an array or an object in place; its sink keeps one that an earlier step may still hold.
CHANGES_OBJECTS, KEEPS_SHARED = "changes objects", "keeps a shared object"
# It has a copy of an array's elements where NumPy may have a view of them.
COPIES_A_VIEW = "copies a view"
# It may show the order of a set, which is not CPython's.
SHOWS_SET_ORDER = "shows a set's order"
# It changes a list, set or dict that came in with a row, or an array that is a state.
CHANGES_ROWS = "changes rows"
# It may change a container after that has been in one of its outputs.
CHANGES_OUTPUTS = "changes outputs"
# It changes in place something other than a list, set or dict of its own, such as an array.
CHANGES_IN_PLACE = "changes in place"
# It gathers a generator's items before they are asked for, which is wrong if what they read changes.
GATHERS_EARLY = "gathers early"
# It assigns to an item of a record, as in `row["total"] = x`.
ASSIGNS_FIELDS = "assigns to fields"
# Its sink points into each row's scratch memory, so later rows must not reuse that.
KEEPS_SCRATCH = "keeps scratch"
# It gives an array's name a new value for `a += b`. Another branch that reads the old one is refused.
REBINDS_ARRAY = "rebinds an array"
