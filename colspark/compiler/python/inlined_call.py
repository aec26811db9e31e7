"""What each instruction does to a call's stack and variables."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from colspark.columns.shapes import NONE, STR
from colspark.compiler.emit import displays, iteration, lengths, new_containers, origins, sequences
from colspark.compiler.emit.array_ownership import ARRAYS_CHANGE, Owned
from colspark.compiler.emit.dispatch import apply, call, call_method, truth
from colspark.compiler.emit.patterns import HostType
from colspark.compiler.ir.builder import Diverged
from colspark.compiler.ir.operands import TRUE, Truth
from colspark.compiler.model.captures import MISSING
from colspark.compiler.model.values import (
    LOST,
    NULL,
    UNBOUND,
    UNKNOWN,
    ChoiceType,
    CompileTimeType,
    OwnType,
    Raised,
    Record,
    Value,
    boolean,
    none,
    options_of,
)
from colspark.compiler.python import harmless, objects, unrolling
from colspark.compiler.python.attributes import Bound, get_attribute
from colspark.compiler.python.bytecode import Unknown
from colspark.compiler.python.control_flow import cell_key, keeps_every_item, live_after
from colspark.compiler.python.ownership import Borrowed, as_new, hand_over
from colspark.compiler.python.walker import InlinedFunction, Walker
from colspark.compiler.refusals import Unsupported
from colspark.core.world import modules


class CellRef(Value):
    """A variable that a closure shares with the frame that made it."""

    def __init__(self, frame: Walker, name: str) -> None:
        super().__init__(CompileTimeType("a cell"))
        self.frame = frame
        self.key = cell_key(name)

    def get(self) -> Value:
        self.frame.out.accesses.append(((self.frame, self.key), False))
        return self.frame.variables.get(self.key) or Value(UNBOUND)


def _is_error_class(value: Value) -> bool:
    found = value.type.object if isinstance(value.type, HostType) else None
    return isinstance(found, type) and issubclass(found, BaseException)


def _imported(_: Any, wanted: tuple[str, tuple[str, ...] | None]) -> Any:
    try:
        return __import__(wanted[0], fromlist=wanted[1] or ())
    except ImportError:
        return MISSING


def _keeps_no_hold(function: Any) -> bool:
    """Whether it only reads the items of the container that it is given."""
    return any(function is reader for reader in (len, sum, min, max, tuple, list, sorted))


class InlinedCall(Walker):
    _keywords: tuple[str, ...] = ()

    def pop(self, count: int) -> list[Value]:
        start = len(self.stack) - count
        values, self.stack[start:] = self.stack[start:], []
        return values

    def push(self, value: Value) -> None:
        self.stack.append(value)

    def do_refuse(self, unknown: Unknown) -> None:
        raise Unsupported(unknown.construct, unknown.remedy)

    # The stack

    def do_pop(self, count: int) -> None:
        self.pop(count)

    def do_null(self, _: None) -> None:
        self.push(Value(NULL))

    def do_copy(self, depth: int) -> None:
        self.push(self.stack[-depth])

    def do_swap(self, depth: int) -> None:
        self.stack[-1], self.stack[-depth] = self.stack[-depth], self.stack[-1]

    def do_constant(self, constant: Any) -> None:
        self.push(objects.from_constant(self.out, constant))

    # Variables

    def _bound(self, value: Value | None) -> Value:
        self.out.step_aside_if(self.out.holds(value, UNBOUND) if value else TRUE)
        assert value is not None
        if value.type == LOST:
            if isinstance(value, Owned) and ARRAYS_CHANGE not in self.out.knowledge.facts:
                # The rule for `+=` assumed that this name would not be read again. So the array needs memory.
                raise self.out.relearn(ARRAYS_CHANGE)
            raise Unsupported(
                "a variable that holds different functions or iterators at different times",
                "using each in its own branch does",
            )
        return self.out.without(value, UNBOUND)

    def do_load(self, name: str) -> None:
        value = self._bound(self.variables.get(name))
        self.push(self.ownership.load(name, value, self.run.loops) if self.sets_items else value)

    def do_take(self, name: str) -> None:
        self.push(self.variables.pop(name, Value(UNBOUND)))

    def do_store(self, name: str) -> None:
        value = self.stack.pop()
        value = self.variables[name] = as_new(self.out, value, self.previous) if self.sets_items else value
        self.held.append(value)
        self.ownership.store(name, value, self.previous, self.run)

    def do_delete(self, name: str) -> None:
        self._bound(self.variables.pop(name, Value(UNBOUND)))

    def do_make_cell(self, name: str) -> None:
        if cell_key(name) in self.variables and not self.run.loops:
            raise Unsupported(
                "a comprehension whose variable is captured and also used outside it",
                "one with a variable of another name does",
            )
        self.variables[cell_key(name)] = self.variables.get(name) or Value(UNBOUND)
        self.variables[name] = CellRef(self, name)

    def do_load_cell(self, name: str) -> None:
        cell: Any = self.variables[name]
        self.push(self._bound(cell.get()))

    def do_store_cell(self, name: str) -> None:
        cell: Any = self.variables[name]
        if isinstance(cell, CellRef) and cell.frame is self:
            self.held.append(self.stack[-1])
            self.variables[cell.key] = self.stack.pop()
            self.out.accesses.append(((self, cell.key), True))
        else:
            self._rebind(name, cell.get())

    def do_load_global(self, name: str) -> None:
        self.push(self.function.global_name(self.out, name))

    def do_store_global(self, name: str) -> None:
        self._rebind(name, self.function.global_name(self.out, name))

    def do_import(self, name: str) -> None:
        out = self.out
        level, names = map(out.constant, self.pop(2))
        is_known = level == 0 and modules.is_library(name) and harmless.is_listed(name, "")
        module = out.fetch(out.knowledge.refs[0], _imported, (name, names)) if is_known else None
        if module is None or module.object is MISSING:
            raise Unsupported(
                f"importing `{name}` inside a function", "importing it at the top of the file does"
            )
        self.push(objects.from_ref(out, module))

    def _rebind(self, name: str, held: Value) -> None:
        """`accumulator += 1` assigns the object that the variable already holds, which changes nothing."""
        if not isinstance(held.type, HostType) or self.stack.pop().type != held.type:
            raise Unsupported(f"assigning to the outer variable `{name}`", "adding to an accumulator does")

    # Operations

    def do_apply(self, argument: tuple[Callable[..., Any], int]) -> None:
        function, count = argument
        if function in (operator.getitem, operator.contains):
            self.ownership.give_back(self.stack[-count])
        operands = self.pop(count)
        self.push(apply(self.out, function, *operands))
        if function is operator.add:
            lengths.note_sum(self.out, self.stack[-1], *operands)

    def do_attribute(self, name: str) -> None:
        if name in ("get", "copy") and self._is_called_here():
            self.ownership.give_back(self.stack[-1])
        self.push(get_attribute(self.out, self.stack.pop(), name))

    def _is_called_here(self) -> bool:
        """Whether the attribute being read is a method that the same expression calls."""
        return any(i.name == "null" and i.offset == self.offset for i in self.run.instructions)

    def do_store_attribute(self, name: str) -> None:
        value, owner = self.pop(2)
        apply(self.out, setattr, owner, self.out.text(name), value)

    def do_store_item(self, _: None) -> None:
        value, container, index = self.pop(3)
        is_dict = isinstance(container, Record) and container.type.kind == "dict"
        keeps_fields = not is_dict or self._is_field_name(index)
        if isinstance(container, Borrowed) and self.ownership.can_change(container) and keeps_fields:
            self.ownership.change(container, self.run.loops)
            self.variables[container.name] = apply(self.out, "with item", container, index, value)
        else:
            apply(self.out, operator.setitem, container, index, value)

    def _is_field_name(self, key: Value) -> bool:
        """In an unrolled loop that branches, each round could double a record's possible sets of keys."""
        is_straight = all(unrolling.is_straight(self.runs, head) for head in self.rounds)
        return is_straight and key.type == STR and self.out.constant(key) is not UNKNOWN

    def do_delete_item(self, _: None) -> None:
        apply(self.out, operator.delitem, *self.pop(2))

    def do_put(self, depth: int) -> None:
        """A step of a dict comprehension, or of a long display."""
        key, value = self.pop(2)
        held = self.stack[-depth]
        if isinstance(held, Record) and {*self.run.loops} <= self.rounds.keys() and self._is_field_name(key):
            displays.forget(self.out, held)
            self.stack[-depth] = apply(self.out, "with item", held, key, value)
        else:
            apply(self.out, operator.setitem, held, key, value)

    def do_tuple(self, count: int) -> None:
        self.push(Record(self.pop(count)))

    def do_list(self, count: int) -> None:
        self.push(sequences.list_of(self.out, self.pop(count)))

    def do_set(self, count: int) -> None:
        # A display of constants starts from an empty set too, and is filled at once.
        names = [i.name for i in self.run.instructions if i.offset > self.offset]
        is_display = count or names[:2] == ["constant", "update"]
        self.push(apply(self.out, "set display" if is_display else set, *self.pop(count)))

    def do_add(self, depth: int) -> None:
        item = self.stack.pop()
        apply(self.out, "set comprehension", self.stack[-depth], item)

    def do_string(self, count: int) -> None:
        self.push(apply(self.out, "f-string", *self.pop(count)))

    def do_dict(self, count: int) -> None:
        values = self.pop(2 * count)
        self.push(apply(self.out, "dict display", Record(values[::2]), Record(values[1::2])))

    def do_keyed_dict(self, count: int) -> None:
        *values, keys = self.pop(count + 1)
        self.push(apply(self.out, "dict display", keys, Record(values)))

    def do_update(self, depth: int) -> None:
        more = self.stack.pop()
        displays.forget(self.out, self.stack[-depth])
        self.stack[-depth] = apply(self.out, "display update", self.stack[-depth], more)

    def do_merge_keywords(self, depth: int) -> None:
        more = self.stack.pop()
        displays.forget(self.out, self.stack[-depth])
        self.stack[-depth] = apply(self.out, "** in a call", self.stack[-depth], more)

    def do_append(self, depth: int) -> None:
        item = self.stack.pop()
        held = self.stack[-depth]
        if isinstance(held, Record) and not self.run.loops:
            self.stack[-depth] = held.with_items([*held.items, item])
        else:
            sequences.growable(self.out, held).append(self.out, held, item)
            cursors = [value for value in self.stack[-depth:] if isinstance(value, iteration.Cursor)]
            if len(cursors) == 1 and self.run.loops and keeps_every_item(self.runs, self.run.loops[-1]):
                lengths.inherit(self.out, held, *cursors)
                origins.note_items(self.out, held, item)

    def do_extend(self, depth: int) -> None:
        more = self.stack.pop()
        held = self.stack[-depth]
        if isinstance(held, Record) and isinstance(more, Record):
            items = held.items + iteration.items_of(self.out, more)
            is_display = isinstance(held, sequences.FixedList) and items
            self.stack[-depth] = (
                sequences.FixedList(items, self.out.site()) if is_display else held.with_items(items)
            )
        else:
            call_method(self.out, held, "extend", more)

    def do_unpack(self, count: int) -> None:
        self.stack += reversed(iteration.unpack(self.out, self.stack.pop(), count))

    def do_unpack_star(self, argument: tuple[int, int]) -> None:
        self.stack += reversed(iteration.unpack_around(self.out, self.stack.pop(), *argument))

    # Calls

    def do_keywords(self, names: tuple[str, ...] | None) -> None:
        self._keywords = self.out.constant(self.stack.pop()) if names is None else names

    def do_call(self, count: int) -> None:
        # Below the arguments lie the callable and an empty place, in either order, or it and one more.
        function, *arguments = [value for value in self.pop(count + 2) if value.type != NULL]
        names, self._keywords = self._keywords, ()
        if arguments and isinstance(rows := arguments[0], iteration.PartitionRows) and self._skips(function):
            arguments[0] = rows.unread(self.out)
        if arguments and self._is_list_for_callee(arguments[0], arguments[1:]):
            arguments[0] = hand_over(self.out, arguments[0])
        if len(arguments) == 1 and not names and self._appends_in_place(function, *arguments):
            self.push(none())
            return
        if (
            len(arguments) == 1
            and isinstance(function.type, HostType)
            and _keeps_no_hold(function.type.object)
        ):
            self.ownership.give_back(arguments[0])
        keywords = dict(zip(names, arguments[len(arguments) - len(names) :], strict=True))
        self.push(call(self.out, function, *arguments[: len(arguments) - len(names)], **keywords))

    def _appends_in_place(self, method: Value, item: Value) -> bool:
        """Do `row.append(item)` by giving the variable a longer record, if nothing else holds the list."""
        held = method.receiver if isinstance(method, Bound) and method.name == "append" else None
        if not isinstance(held, Borrowed) or held.type.kind != "list" or self.run.loops:
            return False
        if (
            not self.ownership.can_change(held)
            or getattr(self.variables.get(held.name), "items", ()) != held.items
        ):
            return False
        self.ownership.change(held, ())
        self.variables[held.name] = held.with_items([*held.items, item])
        return True

    def _is_list_for_callee(self, value: Value, others: list[Value]) -> bool:
        """Whether colspark's own function has just made this list, as a key's copy of its zero."""
        is_new = isinstance(value, sequences.FixedList) and value.site[0][0] == self._site  # type: ignore[index]
        return is_new and self.is_built_in and not any(value is held for held in (*self.held, *others))

    def _skips(self, function: Value) -> bool:
        """Whether the call being written is of `next`, and nothing reads its result."""
        after = next((i for i in self.run.instructions if i.offset > self.offset), None)
        if not after or not isinstance(function.type, HostType) or function.type.object is not next:
            return False
        if after.name != "store":
            return after.name == "pop" and after.argument > 0
        instructions = (i for run in self.runs.values() for i in run.instructions)
        return not any(i.name in ("load", "take") and i.argument == after.argument for i in instructions)

    def do_call_unpacked(self, has_keywords: bool) -> None:
        function, arguments, *named = [value for value in self.pop(3 + has_keywords) if value.type != NULL]
        keywords: dict[str, Value] = {}
        for mapping in named:
            if not isinstance(mapping, Record) or mapping.type.kind != "dict":
                raise Unsupported(
                    "`**` of this value", "`**` of a `dict` whose keys are constant strings does"
                )
            keywords.update(zip(mapping.type.names, mapping.items, strict=True))
        if isinstance(arguments, Record):
            self.push(call(self.out, function, *iteration.items_of(self.out, arguments), **keywords))
        else:
            self.push(apply(self.out, "* in a call", function, arguments, **keywords))

    def do_function(self, _: None) -> None:
        self.push(self.function.inner(self.stack.pop().type.object))

    def do_function_part(self, part: str) -> None:
        value, function = self.pop(2)
        assert isinstance(function, InlinedFunction)
        function.set_part(part, value)
        self.push(function)

    # Control

    def do_jump(self, target: int) -> None:
        self.go(target)

    def do_return(self, _: None) -> None:
        self.ownership.give_back(self.stack[-1])
        self.note_source()
        self.leave(self.stack.pop())

    def do_branch(self, argument: tuple[int, bool, bool, bool]) -> None:
        target, is_none_test, jumps_if, keeps_value = argument
        out, value = self.out, self.stack.pop()
        condition = truth(out, apply(out, operator.is_, value, none()) if is_none_test else value)
        # On the side where it is true, or not None, an optional value is no longer optional.
        present, false = out.without(value, NONE), value
        for option in options_of(value.type):
            if isinstance(option, OwnType) and option.is_always_true:
                false = out.without(false, option)
        if isinstance(condition, Truth):
            if condition.value == jumps_if:
                self.go(target, self.stack + [value] * keeps_value)
                self.unread.pop(self.run.offset, None)
                raise Diverged
            return
        yes, no = out.fork(condition)
        variables, stack = self.variables, self.stack
        for out.block, holds in ((yes, True), (no, False))[:: 1 if jumps_if else -1]:  # noqa: B020
            known = present if holds != is_none_test else none() if is_none_test else false
            self.variables = {name: known if held is value else held for name, held in variables.items()}
            self.stack = [known if held is value else held for held in stack]
            if holds == jumps_if:
                self.go(target, self.stack + [known] * keeps_value)

    def do_next(self, argument: tuple[int, int, int]) -> None:
        target, depth, change = argument
        out, cursor = self.out, self.stack[-depth]
        if not isinstance(cursor, iteration.Cursor):
            raise Unsupported("a loop over one of several iterators", "a loop in each branch does")
        done = out.graph.new_block()
        if (expected := self.rounds.get(self.run.offset)) is not None:
            # If the items end early, control comes to a block that leads nowhere, and so steps aside.
            self.push(unrolling.checked(out, cursor.next(out, done), expected))
            return
        with out.at(done):
            self.go(target, self.stack[:-1] if change < 0 else [*self.stack, Value(NULL)])
        item = cursor.next(out, done)
        if self.run.offset in self.rounds:
            self.unread.pop(self.run.offset, None)
            raise out.step_aside()
        self.push(unrolling.note_item(out, item, self.run, cursor))

    def _yield(self, value: Value) -> None:
        assert self.on_yield is not None
        self.note_source()
        names = live_after(self.runs, self.run, self.offset)
        names |= set(map(cell_key, self.function.code.co_cellvars))
        new_containers.note_read_later(self.out, [self.variables[n] for n in names & self.variables.keys()])
        self.on_yield(value, self.is_within_try)

    def do_yield(self, _: None) -> None:
        self._yield(self.stack.pop())
        self.push(none())

    def do_yield_from(self, argument: tuple[int, int, bool]) -> None:
        target, depth, pops_source = argument
        iteration.for_each(self.out, self.stack[-depth], self._yield)
        if self.runs[target].instructions[0 if pops_source else 2].name != "pop":
            raise Unsupported("the result of `yield from`", "`yield from` as a statement does")
        self.go(target, [*self.stack[:-depth], none()] if pops_source else self.stack)

    def do_raise(self, count: int) -> None:
        if count != 1:
            raise self.out.step_aside()
        error = self.stack.pop()
        self.push(call(self.out, error) if _is_error_class(error) else error)
        self.do_reraise(None)

    def do_reraise(self, _: None) -> None:
        def throw(error: Value) -> Value:
            raise (
                self.out.throw(error.type.error) if isinstance(error.type, Raised) else self.out.step_aside()
            )

        self.out.cases(self.stack.pop(), throw)

    def do_match_exception(self, _: None) -> None:
        wanted, error = self.stack.pop(), self.stack[-1]
        is_tuple = isinstance(wanted, Record) and wanted.type.kind == "tuple"
        named = wanted.items if isinstance(wanted, Record) and is_tuple else [wanted]
        if not all(map(_is_error_class, named)) or not isinstance(error.type, ChoiceType | Raised):
            raise self.out.step_aside()
        classes = tuple(value.type.object for value in named)
        self.push(self.out.cases(error, lambda raised: boolean(issubclass(raised.type.error, classes))))
