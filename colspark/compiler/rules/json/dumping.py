"""`json.dumps`."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from colspark.columns.shapes import BOOL, FLOAT, INT, NONE, STR, NumpyScalar
from colspark.compiler.emit import sequences
from colspark.compiler.emit.dispatch import apply, call, call_method
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.iteration import for_each, unpack
from colspark.compiler.emit.json_text import Style, written_node
from colspark.compiler.emit.parsed_json import Parsed
from colspark.compiler.emit.patterns import WHOLE, HostType
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.model.values import UNKNOWN, Record, Value, describe, python_class
from colspark.compiler.refusals import Unsupported
from colspark.compiler.rules.text.views import concatenated, size_of, sure, written
from colspark_kernels import json_writing
from colspark_kernels.json_writing import ALLOW_NAN, ENSURE_ASCII, INDENTS, SORT_KEYS
from colspark_kernels.printing import NUMBER_BYTES

_OPTIONS = {"skipkeys", "ensure_ascii", "check_circular", "allow_nan", "indent", "separators", "sort_keys"}
# A `default` that keeps giving values which need it again is given up on after this many.
_MOST_DEFAULTS = 4


@rule(json.dumps, WHOLE, WHOLE, rest=WHOLE)
def _dumps(out: Emitter, obj: Value, *, default: Value | None = None, **options: Value) -> Value:
    default = None if default is None or default.type == NONE else default
    return Dumper(out, _style(out, options), default).text(obj)


def _style(out: Emitter, options: dict[str, Value]) -> Style:
    known = {
        name: out.constant(Record(value.items) if isinstance(value, Record) else value)
        for name, value in options.items()
    }
    for name, constant in known.items():
        if name not in _OPTIONS or constant is UNKNOWN:
            raise Unsupported(
                f"`json.dumps` with this `{name}`", "one with constant options, and without `cls`, does"
            )
    try:
        encoder = json.JSONEncoder(**known)
        indent: Any = encoder.indent or ""
        texts = encoder.item_separator, encoder.key_separator, indent if type(indent) is str else " " * indent
        "".join(texts)
    except (TypeError, ValueError):
        raise Unsupported("`json.dumps` with these options", "one with valid options does") from None
    bits = (
        ENSURE_ASCII * bool(encoder.ensure_ascii)
        | SORT_KEYS * bool(encoder.sort_keys)
        | ALLOW_NAN * bool(encoder.allow_nan)
        | INDENTS * (encoder.indent is not None)
    )
    return Style(bits, *texts)


@dataclass
class Dumper:
    out: Emitter
    style: Style
    default: Value | None = None
    # How many calls of `default` are open.
    defaults: int = 0

    def text(self, value: Value, depth: int = 0) -> Value:
        """`depth` containers are open around the value."""
        return self.out.cases(value, lambda option: self._joined(self._pieces(option, depth)))

    def _joined(self, pieces: Sequence[Value | str]) -> Value:
        merged: list[Any] = []
        for piece in pieces:
            piece = piece if isinstance(piece, str) or piece.const is UNKNOWN else piece.const
            if merged and isinstance(piece, str) and isinstance(merged[-1], str):
                merged[-1] += piece
            else:
                merged.append(piece)
        return concatenated(self.out, [self.out.text(p) if isinstance(p, str) else p for p in merged])

    def _inner(self, value: Value, depth: int) -> list[Value | str]:
        return self._pieces(value, depth) if isinstance(value, Record) else [self.text(value, depth)]

    def _pieces(self, value: Value, depth: int) -> list[Value | str]:
        out, own, options = self.out, value.type, self.style.options
        if own == NONE:
            return ["null"]
        if own == BOOL:
            return [out.pick(value.word, out.text("true"), out.text("false"))]
        if own == INT:
            return [apply(out, str, value)]
        if own in (FLOAT, NumpyScalar("float64")):

            def write(at: Any) -> Any:
                return sure(out, out.run(json_writing.write_number, value.word, options, at))

            return [written(out, STR, NUMBER_BYTES, write)]
        if own == STR:
            return [self._string(value)]
        if isinstance(own, Parsed):
            return [written_node(out, value, self.style, depth)]
        cls = python_class(own)
        if issubclass(cls, dict):
            return self._dict(value, depth)
        if issubclass(cls, list | tuple):
            return self._container("[]", value, depth, lambda item: self._inner(item, depth + 1))
        is_plain = not (isinstance(own, HostType) or issubclass(cls, str | int | float))
        if self.default is None or self.defaults == _MOST_DEFAULTS or not is_plain:
            raise Unsupported(
                f"`json.dumps` of {describe(own)}",
                "that of text, numbers, `None`, lists, tuples and dicts does, and of others with `default`",
            )
        deeper = Dumper(out, self.style, self.default, self.defaults + 1)
        return [deeper.text(call(out, self.default, value), depth)]

    def _string(self, s: Value) -> Value:
        out, options = self.out, self.style.options
        if s.const is not UNKNOWN:
            return out.text(json.dumps(s.const, ensure_ascii=bool(options & ENSURE_ASCII)))
        most = out.add(out.op("mul", size_of(s), json_writing.MOST_GROWTH), 2)
        return written(out, STR, most, lambda at: out.run(json_writing.write_string, *s.parts, options, at))

    def _dict(self, value: Value, depth: int) -> list[Value | str]:
        out, is_sorted = self.out, self.style.options & SORT_KEYS
        pairs: Value
        if isinstance(value, Record) and value.type.kind == "dict":
            fields = list(zip(value.type.names, value.items, strict=True))
            fields = sorted(fields, key=lambda field: field[0]) if is_sorted else fields
            pairs = Record([Record([out.text(name), item]) for name, item in fields])
        else:
            pairs = call_method(out, value, "items")
            pairs = apply(out, sorted, pairs) if is_sorted else pairs

        def member(pair: Value) -> list[Value | str]:
            key, item = unpack(out, pair, 2)
            return [out.cases(key, self._key), self.style.key_separator, *self._inner(item, depth + 1)]

        return self._container("{}", pairs, depth, member)

    def _key(self, key: Value) -> Value:
        if key.type not in (STR, INT, FLOAT, BOOL, NONE):
            raise Unsupported(
                f"`json.dumps` with {describe(key.type)} as a key", "one with text or numbers as keys does"
            )
        return self._string(key) if key.type == STR else self._joined(['"', self.text(key), '"'])

    def _container(
        self, brackets: str, items: Value, depth: int, pieces_of: Callable[[Value], list[Value | str]]
    ) -> list[Value | str]:
        out, style = self.out, self.style
        opening, closing = brackets[0] + style.line_break(depth + 1), style.line_break(depth) + brackets[1]
        separator = style.item_separator + style.line_break(depth + 1)
        if isinstance(items, Record):
            inner = [piece for item in items.items for piece in (separator, *pieces_of(item))]
            return [opening, *inner[1:], closing] if inner else [brackets]
        texts = sequences.new_list(out)
        for_each(out, items, lambda item: texts.type.append(out, texts, self._joined(pieces_of(item))))
        return [
            out.branch(
                out.compare("eq", texts.type.length(out, texts), 0),
                lambda: out.text(brackets),
                lambda: self._joined(
                    [opening, call_method(out, out.text(separator), "join", texts), closing]
                ),
            )
        ]
