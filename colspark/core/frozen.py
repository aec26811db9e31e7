"""Values fixed at one moment by pickling them: closures, above all."""

from __future__ import annotations

import copyreg
import dis
import enum
import hashlib
import itertools
import pickle
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

from colspark.core import pickling, scope
from colspark.core.shared import Shared, recording
from colspark.core.world import classes, driver_changes, imports, modules
from colspark.core.world.classes import Version

_CLASS_TESTS = frozenset({"isinstance", "issubclass", "type", "__class__"})
_LOADS_OF_NAMES = ("LOAD_GLOBAL", "LOAD_DEREF")
_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD")
_NAMEABLE = (FunctionType, ModuleType, type, pickling.CACHED_FUNCTION)


class Frozen:
    """A value as it was when this was made. Later changes to the original do not show."""

    def __init__(self, value: Any) -> None:
        pickler = Recorder()
        with recording() as met:
            try:
                self.data = pickler.dumps(value)
            except Exception as error:
                raise pickle.PicklingError(
                    f"Could not serialize object: {type(error).__name__}: {error}"
                ) from error
        # The pickle holds only their ids, so they must be kept alive from here.
        self.needs: tuple[Shared, ...] = tuple(met.values())
        for cls in pickler.classes.values():
            # Pickling an instance would add this to its class later, and so change the digest.
            copyreg._slotnames(cls)  # type: ignore[attr-defined]
        # The classes that it holds by value, by id.
        self.classes = {
            class_id: Version(digest_of(pickling.Pickler(), cls), _is_tested(cls, pickler.codes))
            for class_id, cls in pickler.classes.items()
        }
        # Whether it names anything of a module other than the libraries.
        self.imports_own = any(map(_is_own, pickler.named))
        # Whether it holds more than data: code of the program's, or a generator of random numbers.
        self.may_act = self.imports_own or bool(pickler.codes) or any(map(_is_random, pickler.named))
        self._driver_variables = driver_changes.note(pickler.reach())

    @cached_property
    def digest(self) -> str:
        return _hashed(self.data)

    def load(self) -> Any:
        """A fresh copy of the value. Outside a worker, its classes and modules are this process's own."""
        task = scope.current()
        if task is None or not scope.is_worker():
            return pickling.loads(self.data)
        value = pickling.loads(self.data, loading=classes.InWorker(self.classes, task.classes))
        driver_changes.compare(self._driver_variables)
        return value

    def load_as_rows(self) -> Any:
        """As `load`, but the classes that the task's closures have brought stay as they are."""
        return pickling.loads(self.data)


class Recorder(pickling.Pickler):
    """Notes the code that it pickles by value, and the code that it only names."""

    def __init__(self) -> None:
        super().__init__()
        self.codes: list[CodeType] = []
        self.classes: dict[str, type] = {}
        self.named: list[Any] = []

    def reducer_override(self, obj: Any) -> Any:
        if issubclass(type(obj), type):
            classes.note_use(obj)
        reduced = super().reducer_override(obj)
        if type(obj) is CodeType:
            self.codes.append(obj)
        elif (class_id := pickling.class_id(reduced)) is not None:
            self.classes[class_id] = obj
        elif reduced is NotImplemented and issubclass(type(obj), _NAMEABLE):
            self.named.append(obj)
        return reduced

    def reach(self) -> imports.Reach:
        return imports.Reach(self.named, itertools.chain.from_iterable(code.co_names for code in self.codes))


def _module_of(named: Any) -> Any:
    return named.__name__ if isinstance(named, ModuleType) else named.__module__


def _is_own(named: Any) -> bool:
    return not modules.is_library(_module_of(named))


def _is_random(named: Any) -> bool:
    return "random" in str(_module_of(named)).split(".")


def digest_of(pickler: pickling.Pickler, cls: type) -> str:
    return _hashed(pickler.dumps(cls))


def _hashed(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def _is_tested(cls: type, codes: list[CodeType]) -> bool:
    """Whether the code may tell an instance of the class from one of a copy."""
    if issubclass(cls, enum.Enum):
        return True
    for code in codes:
        if cls.__name__ not in code.co_names + code.co_freevars:
            continue
        instructions = list(dis.get_instructions(code))
        is_whole = any(
            this.opname in _LOADS_OF_NAMES
            and this.argval == cls.__name__
            and after.opname not in _ATTRIBUTE_READS
            for this, after in itertools.pairwise(instructions)
        )
        has_test = not _CLASS_TESTS.isdisjoint(code.co_names) or any(
            i.opname == "MATCH_CLASS" for i in instructions
        )
        if is_whole and (has_test or "__eq__" in vars(cls)):
            return True
    return False
