"""Writes one attempt to match a pattern at one position.

The code of a node goes on when the node has matched, and jumps to the block `fail` when it cannot. Writing it
gives its *retry* block, where later nodes go when they fail: that tries the node's next way to match, or
undoes what it did and goes to `fail`. A node with no other way gives `fail` itself, and so costs nothing.

What a retry needs is in variables. Only a `Loop` uses the stack: before each round it pushes the variables of
its body, and it pops them when the round fails.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from colspark.compiler.ir.graph import Block, Variable
from colspark.compiler.ir.operands import FALSE, TRUE, Operand
from colspark.compiler.regex import tree
from colspark.compiler.regex.analysis import are_exclusive, leading_run, may_be_empty, next_characters
from colspark.compiler.regex.characters import ASCII, EVERY, first_bytes
from colspark.compiler.regex.stack import Stack
from colspark.compiler.regex.subject import Subject
from colspark.compiler.regex.tree import Greed, Nodes

# Both positions of a group that has not matched.
UNSET = -1


class Matcher:
    def __init__(self, subject: Subject, stack: Stack | None, nodes: Nodes, tracks_last_group: bool) -> None:
        self._out = out = subject.out
        self._subject = subject
        self._stack = stack
        self._nodes = nodes
        # Where each group starts and stops.
        self.marks = {n: (out.variable(UNSET), out.variable(UNSET)) for n in sorted(tree.groups_in(nodes))}
        # The number of the group that ended last, or zero.
        self.last_group = out.variable(0)
        self._tracked = [self.last_group] if tracks_last_group else []
        # Where the pattern's leading run stopped, if it has one.
        self.run_stop = out.variable(subject.begin)
        self._leading_run = leading_run(nodes)
        # Any match sets these anew, so a failure need not undo them.
        repeated = (tree.groups_in(node.body) for node in tree.walk(nodes) if isinstance(node, tree.Loop))
        self._lasting = tree.certain_groups(nodes).difference(*repeated)
        # The variables that retries read.
        self._state: list[Variable] = []

    def write(self, following: int, fail: Block) -> Block:
        """`following` are the characters that may come after a match."""
        if self._stack:
            self._out.set(self._stack.depth, 0)
        return self._sequence(self._nodes, following, fail)

    def _sequence(self, nodes: Nodes, following: int, fail: Block) -> Block:
        followers = [following]
        for node in reversed(nodes[1:]):
            followers.append(next_characters((node,), followers[-1]))
        for node in nodes:
            fail = self._node(node, followers.pop(), fail)
        return fail

    def _node(self, node: tree.Node, following: int, fail: Block) -> Block:
        out, subject = self._out, self._subject
        match node:
            case tree.CharacterRun():
                is_lazy = node.greed is Greed.LAZY and node.characters.members & following
                return (self._lazy_run if is_lazy else self._run)(node, following, fail)
            case tree.Loop():
                return self._loop(node, following, fail)
            case tree.Alternatives():
                return self._alternatives(node, following, fail)
            case tree.Group():
                return self._group(node, following, fail)
            case tree.Atomic():
                return self._atomic(node, fail)
            case tree.Lookaround():
                return self._look(node, fail)
            case tree.Literal():
                subject.take_literal(node.data, fail)
            case tree.One():
                subject.take_one(node.characters, fail)
            case tree.Start():
                subject.require_start(node, fail)
            case tree.End():
                subject.require_end(node, fail)
            case tree.Boundary():
                subject.require_boundary(node, fail)
            case tree.Reference():
                out.jump_if(self._is_unset(node.group), fail)
                start, stop = map(out.get, self.marks[node.group])
                subject.take_again(start, stop, node.flags, fail)
        return fail

    def _keep(self, value: Operand) -> Variable:
        """A variable for a retry to read."""
        self._state.append(self._out.variable(value))
        return self._state[-1]

    def _here(self) -> Block:
        """Go on in a new block, which others can jump to."""
        self._out.jump(block := self._out.graph.new_block())
        self._out.block = block
        return block

    @contextmanager
    def _elsewhere(self, then: Block) -> Iterator[Block]:
        """Write a new block that ends by going to `then`."""
        with self._out.at(block := self._out.graph.new_block()):
            yield block
            self._out.jump(then)

    # Repeats of one character

    def _take_least(self, node: tree.CharacterRun, fail: Block) -> None:
        if node.least == 1:
            self._subject.take_one(node.characters, fail)
        elif node.least:
            with self._out.count(0, node.least):
                self._subject.take_one(node.characters, fail)

    def _take_most(self, node: tree.CharacterRun, fail: Block) -> Operand:
        """Gives the lowest position that it may go back to."""
        out, subject = self._out, self._subject
        is_counted_by_bytes = node.most is None and (node.least <= 1 or subject.is_narrow(node.characters))
        if not is_counted_by_bytes:
            self._take_least(node, fail)
        floor = out.add(subject.at, node.least if is_counted_by_bytes else 0)
        if node.most is None:
            subject.skip_all(node.characters)
        elif node.most > node.least:
            left = out.variable(node.most - node.least)
            with out.loop() as done:
                subject.take_one(node.characters, done)
                out.jump_if(out.compare("eq", out.increase(left, -1), 1), done)
        if node is self._leading_run:
            out.set(self.run_stop, subject.at)
        if is_counted_by_bytes and node.least:
            out.jump_if(out.compare("slt", subject.at, floor), fail)
        return floor

    def _run(self, node: tree.CharacterRun, following: int, fail: Block) -> Block:
        out, subject = self._out, self._subject
        lowest = self._take_most(node, fail)
        # A character that it gives back is the next one, so it has to be one that may follow.
        useful = node.characters.members & following
        if not useful or node.greed is Greed.POSSESSIVE or node.least == node.most:
            return fail
        floor, stop = self._keep(lowest), self._keep(subject.at)
        with self._elsewhere(self._here()) as retry:
            out.poll()
            with out.loop() as found:
                out.jump_if(out.compare("sle", out.increase(stop, -1), out.get(floor)), fail)
                byte = subject.byte(out.get(stop))
                out.jump_if(subject.is_among(byte, first_bytes(useful, subject.is_text)), found)
            subject.move_to(out.get(stop))
        return retry

    def _lazy_run(self, node: tree.CharacterRun, following: int, fail: Block) -> Block:
        out, subject = self._out, self._subject
        self._take_least(node, fail)
        left = None if node.most is None else self._keep(node.most - node.least)
        resume = self._here()
        if left is None:
            passable = subject.whole_bytes(node.characters) & ~first_bytes(following, subject.is_text)
            subject.skip_bytes(passable & ASCII if following > ASCII else passable)
        stop = self._keep(subject.at)
        with self._elsewhere(resume) as retry:
            out.poll()
            if left is not None:
                out.jump_if(out.compare("eq", out.increase(left, -1), 0), fail)
            subject.move_to(out.get(stop))
            subject.take_one(node.characters, fail)
        return retry

    # Other repeats

    def _loop(self, node: tree.Loop, following: int, fail: Block) -> Block:
        out, subject, stack = self._out, self._subject, self._stack
        assert stack is not None
        rounds, position = self._keep(0), self._keep(subject.at)
        # Where the latest optional round began. As in `re`, one that takes nothing is the last.
        began = [self._keep(UNSET)] if may_be_empty(node.body) else []
        another, body, failed, back, after = (out.graph.new_block() for _ in range(5))

        def has_enough() -> Operand:
            return out.compare("sge", out.get(rounds), node.least) if node.least else TRUE

        def is_finished() -> Operand:
            is_full = FALSE if node.most is None else out.compare("sge", out.get(rounds), node.most)
            return out.either(is_full, out.compare("eq", subject.at, out.get(*began)) if began else FALSE)

        top = self._here()
        out.set(position, subject.at)
        out.jump_if(has_enough() if node.is_lazy else is_finished(), after)
        out.jump(another)

        out.block, outer = body, len(self._state)
        retry_body = self._sequence(node.body, next_characters(node.body, following) | following, failed)
        out.jump(top)
        saved = [position, *began, *self._state[outer:]]

        out.block = another
        out.poll()
        stack.push(saved)
        for variable in began:
            out.set(variable, out.select(has_enough(), subject.at, UNSET))
        out.increase(rounds)
        out.jump(body)

        out.block = failed
        stack.pop(saved)
        out.increase(rounds, -1)
        if not node.is_lazy:
            subject.move_to(out.get(position))
            out.jump_if(has_enough(), after)
        out.jump(back)

        out.block = back
        out.jump_if(out.compare("eq", out.get(rounds), 0), fail)
        out.jump(retry_body)

        out.block = after
        if not node.is_lazy:
            return back
        with self._elsewhere(another) as retry:
            subject.move_to(out.get(position))
            out.jump_if(is_finished(), back)
        return retry

    # Choices

    def _alternatives(self, node: tree.Alternatives, following: int, fail: Block) -> Block:
        out, subject = self._out, self._subject
        is_exclusive = isinstance(node, tree.Conditional) or are_exclusive(node.options)
        start, chosen, after = self._keep(subject.at), self._keep(0), out.graph.new_block()
        retries, has_other_ways = [], not is_exclusive
        for i, option in enumerate(node.options):
            is_last = i == len(node.options) - 1
            otherwise = missed = fail if is_last else out.graph.new_block()
            if isinstance(node, tree.Conditional) and not is_last:
                out.jump_if(self._is_unset(node.group), otherwise)
                missed = fail
            retries.append(self._sequence(option, following, missed))
            has_other_ways |= retries[-1] is not missed
            out.set(chosen, i)
            out.jump(after)
            if not is_last:
                out.block = otherwise
                subject.move_to(out.get(start))
        out.block = after
        if not has_other_ways:
            return fail
        with self._elsewhere(retries.pop()) as retry:
            out.poll()
            for i, target in enumerate(retries):
                out.jump_if(out.compare("eq", out.get(chosen), i), target)
        return retry

    # Groups

    def _is_unset(self, group: int) -> Operand:
        return self._out.compare("eq", self._out.get(self.marks[group][1]), UNSET)

    def _undoing(self, groups: Iterable[int], then: Block) -> Block:
        """A block that puts these groups back as they are now."""
        out = self._out
        marks = [
            mark for number in sorted(groups) if number not in self._lasting for mark in self.marks[number]
        ]
        if not marks:
            return then
        saved = {mark: self._keep(out.get(mark)) for mark in [*marks, *self._tracked]}
        with self._elsewhere(then) as undo:
            for mark, before in saved.items():
                out.set(mark, out.get(before))
        return undo

    def _group(self, node: tree.Group, following: int, fail: Block) -> Block:
        out, subject = self._out, self._subject
        opened = self._keep(subject.at)
        retry = self._undoing([node.number], self._sequence(node.body, following, fail))
        start, stop = self.marks[node.number]
        out.set(start, out.get(opened))
        out.set(stop, subject.at)
        for variable in self._tracked:
            out.set(variable, node.number)
        return retry

    def _once(self, body: Nodes, fail: Block) -> None:
        """The first way in which the body matches."""
        out, stack, outer = self._out, self._stack, len(self._state)
        depth = out.get(stack.depth) if stack else 0
        self._sequence(body, EVERY, fail)
        if stack:
            out.set(stack.depth, depth)
        del self._state[outer:]

    def _atomic(self, node: tree.Atomic, fail: Block) -> Block:
        retry = self._undoing(tree.groups_in(node.body), fail)
        self._once(node.body, fail)
        return retry

    def _look(self, node: tree.Lookaround, fail: Block) -> Block:
        out, subject = self._out, self._subject
        start, undo = subject.at, self._undoing(tree.groups_in(node.body), fail)
        missed = out.graph.new_block() if node.is_negated else fail
        if node.behind:
            subject.step_back(node.behind, missed)
        self._once(node.body, missed)
        if node.is_negated:
            out.jump(undo)
            out.block = missed
        subject.move_to(start)
        return fail if node.is_negated else undo
