"""Chooses the operators of a stage. It is the only code that reads `colspark.compile`.

`stage` gives each node its operator, `steps` divides runs of steps between kernels and Python, and `printing`
shows what the two would choose. The shapes of rows are known only as they arrive, so each choice is made when
a task first meets a shape, and is kept for the stage's other tasks.
"""
