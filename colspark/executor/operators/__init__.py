"""The operators that a plan is made of. Each is an `interface.Operator`, from `flow.Flow`s to another.

They never read `colspark.compile`: the planner chooses them. What depends on the data, such as spilling or
giving up combining, they choose themselves. This file imports nothing, as Python workers load some of them.
"""
