"""The asv suite (`suite`) and the race against other engines (`race`), which share inputs and workloads."""
