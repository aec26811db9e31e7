"""Decides what runs where, and what is retried: stages from lineage, task sets, offers.

These are state machines. A message and the time go in, and commands and events come out; there are no
threads, files or clocks here. The entry point is `scheduler.Scheduler`.

May import `plan`, `core`, and the types by which `shuffle` and `storage` report what they hold.
"""
