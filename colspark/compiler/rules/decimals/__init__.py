"""`decimal.Decimal`, with the digits and the exponent that CPython gives."""
