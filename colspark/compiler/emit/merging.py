"""Values where control meets: their common type, which may take several attempts to find, and their phis."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import combinations
from typing import Any

from colspark.columns.shapes import DECIMAL, FixedDecimal
from colspark.compiler.ir.builder import Builder, Diverged
from colspark.compiler.ir.graph import Block, Phi
from colspark.compiler.ir.operands import TRUE, Operand, Truth
from colspark.compiler.model.captures import CaptureTrace, Ref
from colspark.compiler.model.values import (
    LOST,
    Choice,
    ChoiceType,
    MadeType,
    OwnType,
    Record,
    RecordType,
    Type,
    Value,
    assemble,
    blank,
    common_type,
    is_either_float,
    kinds_of,
    options_of,
    outline,
    record_like,
)
from colspark.compiler.refusals import TooLarge, Unsupported

# Learned when the kernel changes a list in place. From then on, no list that it makes is fixed or a view.
LISTS_CHANGE = "lists change"


class Retry(Exception):
    """Something was learned that changes code already written, so the kernel is written again."""


@dataclass
class Knowledge:
    """What outlives one attempt at writing a kernel.

    An attempt begins with the cheapest assumptions, such as that no list is changed. If one is wrong, it
    learns a *fact* such as `LISTS_CHANGE`, or a wider type, and raises `Retry`. A *site* names a place in
    the code, such as the `[]` that makes a list, in the same way in every attempt.
    """

    refs: list[Ref]
    trace: CaptureTrace = field(default_factory=CaptureTrace)
    # By site: the type that a loop's variable, a list's items or a sink's state turned out to need.
    types: dict[Hashable, Type] = field(default_factory=dict)
    facts: set[Hashable] = field(default_factory=set)
    # Containers that meet, as in `xs if x else ys`, share one type. For each such site, the one that is kept.
    same_sites: dict[Hashable, Hashable] = field(default_factory=dict)

    def unite(self, kept: MadeType, gone: MadeType) -> None:
        def renamed(type: Any) -> Type:
            if isinstance(type, RecordType):
                return replace(type, items=tuple(map(renamed, type.items)))
            if isinstance(type, ChoiceType):
                return reduce(common_type, map(renamed, type.options))
            return kept if type == gone else type

        self.same_sites[gone.site] = kept.site
        self.types = {site: renamed(type) for site, type in self.types.items()}
        for ours, theirs in zip(kept.item_sites, gone.item_sites, strict=True):
            if theirs in self.types:
                self.types[ours] = common_type(self.types.get(ours), self.types.pop(theirs))


def _rivals(type: Any) -> Iterator[tuple[Any, Any]]:
    """Every pair of types that are options of the same choice, anywhere within `type`."""
    if isinstance(type, ChoiceType):
        yield from combinations(type.options, 2)
    if isinstance(type, ChoiceType | RecordType):
        for inner in type.options if isinstance(type, ChoiceType) else type.items:
            yield from _rivals(inner)


def _are_twins(a: Type, b: Type) -> bool:
    return isinstance(a, MadeType) and isinstance(b, MadeType) and a.at(None) == b.at(None)


def _may_be_growing(a: Type, b: Type) -> bool:
    """Whether both are lists of the kernel's, of which one has a fixed length, as in `xs = xs + [x]`."""
    are_made = all(isinstance(t, RecordType | MadeType) and getattr(t, "kind", "") == "list" for t in (a, b))
    return are_made and not _are_twins(a, b)


class Merger(Builder):
    def __init__(self, knowledge: Knowledge, checks_bounds: bool) -> None:
        super().__init__(checks_bounds)
        self.knowledge = knowledge
        # The calls and cases that lead here, which name a site in the same way in every attempt.
        self.path: tuple[Hashable, ...] = ()
        # The types of the values that the loops so far carry from one round to the next.
        self.carried: list[Type] = []
        # Whether a container has turned out to hold more than the code so far allows for. The rest is
        # written all the same, to learn as much as possible before the next attempt.
        self.is_stale = False
        # For each value that is made of phis, the values that the branches bring to it.
        self.merged: dict[Value, Sequence[Value]] = {}
        self._sites: Counter[Hashable] = Counter()

    # Types that are found by trying

    def site(self) -> Hashable:
        self._sites[self.path] += 1
        return self.path, self._sites[self.path]

    def container_site(self, site: Hashable = None) -> Hashable:
        """The site, by default a new one, or the one that it has been united with."""
        site = site or self.site()
        while site in self.knowledge.same_sites:
            site = self.knowledge.same_sites[site]
        return site

    @contextmanager
    def within(self, place: Hashable) -> Iterator[None]:
        before, self.path = self.path, (*self.path, place)
        try:
            yield
        finally:
            self.path = before

    def widen(self, site: Hashable, held: Type | None, type: Type) -> None:
        """Start again with a wider type at `site`, unless `held` already holds `type`."""
        if (wider := common_type(held, type)) != held:
            self.knowledge.types[site] = wider
            if LISTS_CHANGE not in self.knowledge.facts and any(_may_be_growing(*r) for r in _rivals(wider)):
                raise self.relearn(LISTS_CHANGE)
            self._unite_twins()
            raise Retry

    def widen_items(self, site: Hashable, type: Type) -> Type:
        """The type of what a container holds, once that holds `type`."""
        held = self.knowledge.types.get(site)
        wider = self.knowledge.types[site] = common_type(held, type)
        self.is_stale |= wider != held
        if wider != held and self._unite_twins():
            raise Retry
        return wider

    def _unite_twins(self) -> bool:
        knowledge, has_united = self.knowledge, False
        while twins := next(
            (r for t in knowledge.types.values() for r in _rivals(t) if _are_twins(*r)), None
        ):
            knowledge.unite(*twins)
            has_united = True
        return has_united

    def relearn(self, *facts: Hashable) -> Retry:
        """As `learn`, for facts that change values' types. The types found so far are forgotten."""
        self.knowledge.types.clear()
        return self.learn(*facts)

    def learn(self, *facts: Hashable) -> Retry:
        """Have the kernel written again, knowing these facts. Raise what this returns."""
        self.knowledge.facts.update(facts)
        return Retry()

    # Values that meet

    def convert(self, value: Value, type: Any) -> Value:
        """The value in a type that holds its own. This never branches."""
        if type == LOST:
            return Value(LOST)
        if value.type == type:
            return self.share_floats(value)
        if type == DECIMAL and isinstance(value.type, FixedDecimal):
            sign = value.word >> 63 if isinstance(value.word, int) else self.op("ashr", value.word, 63)
            return Value(DECIMAL, [value.word, sign, 2 * value.type.exponent], value.const)
        if isinstance(type, RecordType) and isinstance(value, Record):
            return record_like(type, list(map(self.convert, value.items, type.items)))
        places = {outline(option): i for i, option in enumerate(options_of(type))}
        options = [blank(option) for option in options_of(type)]
        tag: Operand | None = None
        for i, option in enumerate(value.options if isinstance(value, Choice) else [value]):
            place = places[outline(option.type)]
            options[place] = self.convert(option, options[place].type)
            tag = place if tag is None else self.select(self.compare("eq", value.parts[0], i), place, tag)
        assert tag is not None
        return self.share_floats(Choice(tag, options))

    def share_floats(self, value: Value) -> Value:
        """The same value. If it is either kind of float, both options hold the float, in one register."""
        if not isinstance(value, Choice) or not is_either_float(value.type):
            return value
        first, second = (option.word for option in value.options)
        is_first = Truth(value.tag == 0) if value.tag in (0, 1) else self.compare("eq", value.tag, 0)
        chosen = self.select(is_first, first, second, "double")
        return Choice(value.tag, [Value(option.type, [chosen]) for option in value.options])

    def without(self, value: Value, type: Type) -> Value:
        """A value that is known not to be of this type."""
        if not isinstance(value, Choice) or type not in value.type.options:
            return value
        gone = value.type.options.index(type)
        rest = value.options[:gone] + value.options[gone + 1 :]
        if len(rest) == 1:
            return rest[0]
        return Choice(
            self.op("sub", value.tag, self.to_word("i1", self.compare("sgt", value.tag, gone))), rest
        )

    def holds(self, value: Value, type: Type) -> Operand:
        """Whether a value is of this type."""
        if isinstance(value, Choice) and type in value.type.options:
            return self.compare("eq", value.tag, value.type.options.index(type))
        return Truth(value.type == type)

    def pick(self, condition: Operand, yes: Value, no: Value) -> Value:
        """`yes if condition else no`, for values that are both already computed."""
        if isinstance(condition, Truth):
            return yes if condition is TRUE else no
        type = common_type(yes.type, no.type)
        pairs = zip(self.convert(yes, type).parts, self.convert(no, type).parts, kinds_of(type), strict=True)
        return assemble(type, iter([self.select(condition, a, b, kind) for a, b, kind in pairs]))

    def meet(self, arrivals: Sequence[tuple[Block, Sequence[Value]]]) -> list[Value]:
        """Continue where these unfinished blocks meet. Each brings the same number of values."""
        if not arrivals:
            raise Diverged
        if len(arrivals) == 1:
            self.block = arrivals[0][0]
            return list(arrivals[0][1])
        blocks = [block for block, _ in arrivals]
        self.block = self.graph.new_block()
        for block in blocks:
            block.targets = (self.block,)
        return [self._merge(blocks, values) for values in zip(*(v for _, v in arrivals), strict=True)]

    def _merge(self, blocks: list[Block], values: Sequence[Any]) -> Value:
        first = values[0]
        if all(value is first for value in values):
            return first
        if isinstance(first, Record) and all(
            outline(value.type) == first.type.outline and value.type.arrow_types == first.type.arrow_types
            for value in values
        ):
            fields = zip(*(value.items for value in values), strict=True)
            return first.with_items([self._merge(blocks, field) for field in fields])
        type = None
        for value in values:
            type = common_type(type, value.type)
        sources = []
        for block, value in zip(blocks, values, strict=True):
            with self.at(block):
                sources.append(self.convert(value, type).parts)
        phis = [
            Phi(self.graph.new_register(kind), dict(zip(blocks, operands, strict=True)))
            for kind, *operands in zip(kinds_of(type), *sources, strict=True)
        ]
        self.block.phis += phis
        self.merged[result := self.from_phis(type, phis)] = values
        return result

    def from_phis(self, type: Type, phis: Sequence[Phi]) -> Value:
        """The value in phis whose sources have all been through `convert`."""
        parts: list[Operand] = [phi.result for phi in phis]
        return assemble(type, iter([*parts[:2], parts[1]] if is_either_float(type) else parts))

    def branch(
        self, condition: Operand, yes: Callable[[], Value], no: Callable[[], Value], is_rare: bool = False
    ) -> Value:
        """`yes() if condition else no()`, running only the arm that is chosen."""
        if isinstance(condition, Truth):
            return yes() if condition is TRUE else no()
        arrivals = []
        for self.block, arm in zip(self.fork(condition, is_rare), (yes, no), strict=True):  # noqa: B020
            try:
                value = arm()
                arrivals.append((self.block, [value]))
            except Diverged:
                continue
        return self.meet(arrivals)[0]

    def cases(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Do `action` for whichever option a value holds. Options that it cannot take step aside."""
        if not isinstance(value, Choice):
            return action(value)
        arrivals = []
        refusals: list[Unsupported] = []
        for i, option in enumerate(value.options):
            rest = self.block
            if i < len(value.options) - 1:
                self.block, rest = self.fork(self.compare("eq", value.tag, i))
            try:
                with self.within(("case", outline(option.type))):
                    result = self._case(option, action, refusals)
                arrivals.append((self.block, [result]))
            except Diverged:
                pass
            self.block = rest
        if refusals and not arrivals:
            raise refusals[-1]
        return self.meet(arrivals)[0]

    def _case(self, option: Value, action: Callable[[Value], Value], refusals: list[Any]) -> Value:
        try:
            return action(option)
        except TooLarge:
            raise
        except Unsupported as refusal:
            # A refusal that is claimed is that of the code that the option was handed to.
            if refusal.is_claimed or (isinstance(option.type, OwnType) and option.type.may_have_effects):
                raise
            refusals.append(refusal)
            raise self.step_aside() from None


class WideningVariable:
    """A variable for a value whose type may widen, as a running total's does."""

    def __init__(self, out: Merger, initial: Value | None = None) -> None:
        """Without an initial value, it must be set before it is read."""
        self.out = out
        self._site = out.site()
        self.type = out.knowledge.types.get(self._site)
        if initial is not None:
            self.type = common_type(self.type, initial.type)
        out.carried.append(self.type)
        start = blank(self.type) if initial is None else out.convert(initial, self.type)
        self._variables = list(map(out.variable, start.parts, kinds_of(self.type)))

    def get(self) -> Value:
        if self.type is None:
            raise self.out.step_aside()
        return assemble(self.type, iter([self.out.get(variable) for variable in self._variables]))

    def set(self, value: Value) -> None:
        self.out.widen(self._site, self.type, value.type)
        for variable, part in zip(self._variables, self.out.convert(value, self.type).parts, strict=True):
            self.out.set(variable, part)
