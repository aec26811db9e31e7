"""From an RDD to a job: when functions are pickled, how jobs start, and the checkpoints after them.

May import neither `rdd` nor `context`.
"""
