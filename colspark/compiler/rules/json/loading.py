"""`json.loads`."""

from __future__ import annotations

import json

from colspark.columns.shapes import BOOL, BYTES, FLOAT, INT, NONE, STR
from colspark.compiler.emit import parsed_json
from colspark.compiler.emit.emitter import Emitter
from colspark.compiler.emit.parsed_json import JsonDict
from colspark.compiler.emit.rule_table import rule
from colspark.compiler.model.values import Record, Value
from colspark.compiler.python.ownership import New
from colspark_kernels import json_reading as nodes
from colspark_kernels import text


@rule(json.loads, (STR, BYTES), BOOL)
def _loads(out: Emitter, s: Value, *, strict: Value | None = None) -> Value:
    node = parsed_json.new_node(out, None, s)
    end = parsed_json.read_node(out, node, nodes.read)
    if s.type == BYTES:
        out.step_aside_if(out.compare("eq", out.run(text.is_utf8, *s.parts, writes=False), 0))
    # Text that is invalid here may be in another encoding, or hold control characters that are allowed.
    elif strict is None or out.constant(strict) is True:
        out.raise_if(out.compare("eq", end, nodes.INVALID), json.JSONDecodeError)
    out.step_aside_if(out.compare("slt", end, 0))
    out.release(end)
    parsed_json.note_read(out, node)
    parsed = parsed_json.value_of(out, node, parsed_json.guess(out, ()), JsonDict(loops=len(out.loops)), None)
    wanted = parsed_json.as_wanted(out, parsed)
    return New(out, wanted) if isinstance(wanted, Record) else wanted


@rule(json.loads, (NONE, INT, FLOAT))
def _loads_no_text(out: Emitter, s: Value) -> Value:
    raise out.throw(TypeError)
