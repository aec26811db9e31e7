"""Threads that inherit job groups, tags and pools."""

from colspark.api.context.threads import InheritableThread, inheritable_thread_target

__all__ = ["InheritableThread", "inheritable_thread_target"]
