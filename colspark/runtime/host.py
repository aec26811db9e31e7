"""What kernels need from whoever calls them."""

from __future__ import annotations

from colspark.runtime.cancel import Cancel

# Without a budget, a row or a batch of output may take about this much.
DEFAULT_MEMORY = 256 << 20


class Host:
    # A row that needs more scratch memory than this is left to CPython, which frees what it no longer uses.
    most_scratch = 256 << 20

    def __init__(self, cancel: Cancel | None = None, memory: int = DEFAULT_MEMORY) -> None:
        self.cancel = cancel or Cancel()
        # The bytes that tables, scratch memory and waiting output may take together.
        self.memory = memory

    def is_worth_compiling(self, rows: int) -> bool:
        """Whether a kernel repays its loading, given that this many rows are at hand."""
        return True
