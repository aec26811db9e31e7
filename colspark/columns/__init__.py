"""Python values to and from columns, exactly.

A shape is a layout, from `layouts`, and a type, from `types`. What moves rows knows the layouts alone; what
converts them asks the type. May import `native` and `core`.
"""
