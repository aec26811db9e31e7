"""The rules of keys, for Python values and for columns of them. Every operator follows these.

- Two keys are one if a dict would take them as one: they are equal, and they hash alike.
- A key goes to the partition that PySpark's `portable_hash` gives it under `PYTHONHASHSEED=0`.
- Keys sort as `<` sorts them, and stably.
- A NaN, or a tuple that holds one, equals no key and has no place in the order. Its hash is zero.

May import `columns`, `native` and `core`.
"""
