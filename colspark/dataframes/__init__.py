"""Compiled functions inside other libraries' dataframes. May import `api` and the layers below it."""
