"""What users call. It builds plan nodes and submits jobs, and computes nothing itself.

`rdd/` and `context/` hold the two main classes, `submission/` turns their calls into jobs, and `steps/` has
the functions that built-in methods run in tasks. Tasks import that last one, so this file stays light.

The modules directly here define values that users may have saved in pickle files, which name a class by its
module: they must not move. May import `ui` and the layers below it.
"""
