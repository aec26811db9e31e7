"""One rule for each operation that compiles: the types that it takes, its code, and its way out.

`load` fills the table. A rule does only what it can do exactly as CPython would, and steps aside otherwise.
"""

import importlib
from functools import cache

_MODULES = """
numbers.integers numbers.floats numbers.maths containers.records containers.lists objects.accumulators
numbers.big_integers objects.calls iterators.itertools dates.text dates.arithmetic text.format_specs
text.formatting iterators.builtins containers.lookups text.decimal_text numpy.arithmetic numpy.arrays
numpy.elements numpy.reductions numpy.scalars numpy.storage containers.ordering numbers.randomness
containers.sets objects.spreading text.methods text.pieces text.strings text.views text.translation
objects.anything
"""


@cache
def load() -> None:
    """Import every module of rules, in the order in which their rules are tried."""
    for name in _MODULES.split():
        importlib.import_module(f"{__name__}.{name}")
