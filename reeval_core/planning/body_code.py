"""What an eval's function does, as far as can be seen without running it: its code, and what that names."""

import dis
import functools
import inspect
import re
from collections.abc import Iterator, Mapping, MutableMapping, MutableSequence, MutableSet
from types import CodeType, FunctionType

from reeval_core.authoring.evals import Eval
from reeval_core.authoring.tracing import RUNTIME
from reeval_core.loading.modules import PROJECT_PREFIX, ProjectModules
from reeval_core.planning.fingerprint import is_plain, named_by

_ADDING = ("append", "add", "extend", "update")


def body_of(declared: Eval, modules: ProjectModules) -> list[object]:
    """The code of an eval's body and `prepare`, that of the user's functions which they call, and what these read.

    The rest of its file is left out, so that an edit to an arm or to another eval is no edit to this one.
    """
    found: list[object] = [] if declared.loose else [modules.found_on_the_path]
    pending: list[object] = [declared.body, declared.options.prepare]
    function = getattr(declared.body, "func", declared.body)  # That of a partial.
    own_modules = (declared.module, getattr(function, "__module__", None)) if declared.loose else ()
    seen: set[int] = set()

    def is_users(value: object) -> bool:
        module = str(getattr(value, "__module__", ""))
        return module in own_modules or PROJECT_PREFIX in module

    def code_in(data: object) -> Iterator[object]:
        """The fingerprint of a list or a case leaves out its objects' methods, and what its functions call."""
        for item in _items(data, set()):
            if isinstance(item, re.Pattern | functools.partial) or is_users(item):
                yield item if callable(item) or isinstance(item, re.Pattern) else type(item)

    pending += code_in(declared.cases)
    while pending:
        current = pending.pop()
        if (wrapped := _unwrapped(current)) is not None:
            pending += wrapped
        elif is_users(current) and inspect.ismethod(current):
            pending += (current.__func__, current.__self__)
        elif is_users(current) and id(current) in seen:
            continue
        elif is_users(current) and inspect.isfunction(current):
            seen.add(id(current))
            found += _instructions(current, modules.imports_digest(declared.file))
            pending += _inputs(current)
            pending += (*(current.__kwdefaults__ or {}).values(), *_from_modules(current))
        elif is_users(current):  # A class, an instance of one, or a wrapped function.
            seen.add(id(current))
            pending += (type(current), *_members(current), *getattr(current, "__bases__", ()))
            if isinstance(current, tuple):  # A named tuple has no other members.
                pending += current
        elif _is_data(current) or not (declared.loose or inspect.ismodule(current) or inspect.isclass(current)):
            found.append(current)  # A script's other objects, such as a lock or a client, may change as it runs.
            pending += code_in(current) if is_plain(current) else ()
    return found


def _is_data(value: object) -> bool:
    """Whether it is compared by what it holds, as text, a date or argparse's arguments are."""
    return type(value).__eq__ is not object.__eq__


def _unwrapped(value: object) -> list[object] | None:
    """What decides the behaviour of one of Python's own wrappers. `None` for anything else."""
    match value:
        case functools.partial():
            return [value.func, *value.args, *value.keywords, *value.keywords.values()]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget, value.fset]
        case functools.cached_property():
            return [value.func]
        case re.Pattern():  # Its repr is cut short.
            return [value.pattern, value.flags]
    return None


def _items(data: object, seen: set[int]) -> Iterator[object]:
    """The values in nested lists, tuples and mappings."""
    if not isinstance(data, list | tuple | Mapping):
        yield data
    elif id(data) not in seen:
        seen.add(id(data))
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from _items(item, seen)


def _from_modules(function: FunctionType) -> Iterator[object]:
    """What it may take from the project's modules, however deep, as in `helpers.checks.passes`."""
    names = {name for code in _codes(function.__code__) for name in code.co_names}
    pending, seen = [value for _, value in named_by(function)], set()
    while pending:
        module = pending.pop()
        if inspect.ismodule(module) and PROJECT_PREFIX in module.__name__ and module not in seen:
            seen.add(module)
            reachable = vars(module).keys() if "getattr" in names else names & vars(module).keys()
            values = [vars(module)[name] for name in sorted(reachable) if not name.startswith("__")]
            yield from values
            pending += values


def _members(value: object) -> list[object]:
    members = getattr(value, "__dict__", None) or {name: getattr(value, name, None) for name in _slots(value)}
    called = ("__init__", "__call__", "__wrapped__")
    return [member for name, member in members.items() if name in called or not name.startswith(("__", "_abc"))]


def _slots(value: object) -> tuple[str, ...]:
    return tuple(getattr(value, "__slots__", ()))


def _instructions(function: FunctionType, imports_digest: str) -> Iterator[object]:
    for code in _codes(function.__code__):
        yield code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        yield code.co_code, code.co_names, list(filter(_is_value, code.co_consts))
        if any(step.opname == "IMPORT_NAME" for step in dis.get_instructions(code)):
            yield imports_digest


def _is_value(constant: object) -> bool:
    """Neither an inner function, nor the file and line that an `assert` would report."""
    return not isinstance(constant, CodeType) and not (isinstance(constant, tuple) and constant[:1] == (RUNTIME,))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _inputs(function: FunctionType) -> Iterator[object]:
    """The outside values that it names, but for those that it assigns, and collections that it only ever adds to."""
    assigned, added_to, read = set[str](), set[str](), set[str]()
    for code in _codes(function.__code__):
        steps = list(dis.get_instructions(code))
        # In the source, `replies[k] = x` and `replies[k].append(x)` start just where `replies` does.
        additions = {_start_of(step) for step in steps if _adds(step)} - {None}
        for step in steps:
            if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                assigned.add(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                (added_to if _start_of(step) in additions else read).add(step.argval)
    only_added_to = added_to - read
    for name, value in named_by(function):
        collects = name in only_added_to and isinstance(value, MutableSequence | MutableMapping | MutableSet)
        if name not in assigned and not collects:
            yield value


def _adds(step: dis.Instruction) -> bool:
    is_member = step.opname in ("LOAD_METHOD", "LOAD_ATTR")
    return step.opname == "STORE_SUBSCR" or (is_member and step.argval in _ADDING)


def _start_of(step: dis.Instruction) -> tuple[int | None, int] | None:
    place = step.positions
    return (place.lineno, place.col_offset) if place and place.col_offset is not None else None
