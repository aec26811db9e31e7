"""What the compiler knows apart from any code: values and their types, captured objects, and the frame.

May import `ir`.
"""
