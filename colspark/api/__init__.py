"""What users call. It builds plan nodes and submits jobs, and computes nothing itself.

`rdd.py` and `context.py` list the methods, which are written as functions in one module per topic.
Tasks import `row_functions`, `samplers` and `piping`, so this file and those three stay light.
May import `ui` and the layers below it.
"""
