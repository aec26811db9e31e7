"""What rules write code with: the emitter, the table that finds a rule, loops, lists and keys.

May import `model` and `ir`. It reads no bytecode, and defines no rule.
"""
