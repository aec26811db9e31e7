"""Compiled functions inside other libraries' dataframes: `colspark.udf`, and the pandas engine.

Both stand on `map_kernel`, and run in the caller's own process and world, with no context or scheduler.
May import `runtime` and the layers below it.
"""
