"""The size of the processor's cache.

Only choices that cannot change the order of rows may depend on it, as a task must give the same rows on every
machine of a cluster.
"""

from __future__ import annotations

from pathlib import Path

# The size on AMD's Zen 3, where the thresholds that depend on it were measured.
USUAL_BYTES = 512 << 10


def _core_cache_bytes() -> int:
    try:
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        # A much larger second level is one that several cores share.
        return min(max(int(size.removesuffix("K\n")) << 10, USUAL_BYTES // 2), 4 * USUAL_BYTES)
    except (OSError, ValueError):
        return USUAL_BYTES


# The largest cache that a core has to itself, which is its second level.
CORE_CACHE_BYTES = _core_cache_bytes()
