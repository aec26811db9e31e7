"""The functions that built-in methods put in their steps. Tasks import them, so they import little."""
