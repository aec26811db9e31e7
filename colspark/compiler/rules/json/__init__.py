"""`json.loads`, what can be done with its results, and `json.dumps`."""
