"""Saving: the folder that a job's parts appear in all together, on a file system or in an object store."""
