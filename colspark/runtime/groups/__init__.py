"""What a map task can leave out of a `groupByKey`'s shuffle, given all that later steps do with a group."""
