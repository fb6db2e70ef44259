"""The names that a function reads from outside itself, and their values."""

import ast
import dis
import functools
import inspect
import textwrap
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from drydock.schema.identity.kinds import ABSENT, is_constexpr, is_jit_function

Chain = tuple[str, ...]  # a name, then attributes


class Binding(NamedTuple):
    owner: Any  # a dict, a cell, or an object with attributes
    name: str
    value: Any


def _chain_of(node: ast.AST) -> Chain | None:
    if isinstance(node, ast.Name):
        return (node.id,)
    root = _chain_of(node.value) if isinstance(node, ast.Attribute) else None
    return (*root, node.attr) if root and isinstance(node, ast.Attribute) else None


def _chains_in(node: ast.AST) -> Iterator[Chain]:
    if chain := _chain_of(node):
        yield chain
    else:
        for child in ast.iter_child_nodes(node):
            yield from _chains_in(child)


def _names_in(node: ast.AST, context: type) -> set[str]:
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, context)}


def _read_early(block: list[ast.stmt], assigned: set[str]) -> set[str]:
    """The names that the block may read before it assigns them. `assigned` gains those that it always assigns."""
    early: set[str] = set()
    for statement in block:
        if isinstance(statement, ast.If | ast.For | ast.While):
            head = statement.iter if isinstance(statement, ast.For) else statement.test
            inside = assigned | (_names_in(statement.target, ast.Store) if isinstance(statement, ast.For) else set())
            otherwise = set(assigned)
            early |= _names_in(head, ast.Load) - assigned
            early |= _read_early(statement.body, inside) | _read_early(statement.orelse, otherwise)
            assigned |= inside & otherwise
        else:
            updated = (node.target for node in ast.walk(statement) if isinstance(node, ast.AugAssign))
            early |= _names_in(statement, ast.Load).union(*(_names_in(node, ast.Store) for node in updated)) - assigned
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                assigned.update(*(_names_in(target, ast.Store) for target in targets))
    return early


class Syntax(NamedTuple):
    chains: tuple[Chain, ...] = ()  # in the body, less those of arguments
    arguments: frozenset[str] = frozenset()
    assigned: frozenset[str] = frozenset()
    inspects: bool = False  # whether it may tell an enum's member from the number or text that it equals


def _inspects(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr="name" | "_name_" | "__class__"):
            return True
        case ast.Name(id="isinstance" | "str" | "getattr" | "hasattr"):
            return True
        case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[other]):
            return not isinstance(other, ast.Constant)
    return False


def _body_of(function: ast.stmt) -> list[ast.stmt]:
    return function.body if isinstance(function, ast.FunctionDef) else [function]


@functools.lru_cache(maxsize=4096)
def syntax_of(source: str) -> Syntax:
    """A served kernel's first launch waits for this, so it walks the tree no more often than it must."""
    try:
        function = ast.parse(source).body[0]
    except SyntaxError:  # a lambda in the middle of a statement
        return Syntax()
    body = _body_of(function)
    inside = [node for statement in body for node in ast.walk(statement)]
    nodes = inside + [node for part in ast.iter_child_nodes(function) if part not in body for node in ast.walk(part)]
    own = frozenset(node.arg for node in nodes if isinstance(node, ast.arg))
    return Syntax(
        tuple(sorted({chain for statement in body for chain in _chains_in(statement) if chain[0] not in own})),
        own,
        frozenset(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)),
        any(map(_inspects, inside)),
    )


@functools.lru_cache(maxsize=4096)
def read_early(source: str) -> frozenset[str]:
    """The names that a kernel may read before it assigns them."""
    return frozenset(_read_early(_body_of(ast.parse(source).body[0]), set(syntax_of(source).arguments)))


def _is_triton_global(function: FunctionType, name: str) -> bool:
    value = function.__globals__.get(name)
    is_dtype = type(value).__name__ == "dtype" and type(value).__module__.startswith("triton")
    return is_constexpr(value) or is_jit_function(value) or is_dtype


def outside_chains(function: FunctionType, source: str) -> list[Chain]:
    # Unlike Python, Triton reads a constexpr, dtype or jit global until the kernel assigns that name.
    syntax = syntax_of(source)
    return [
        chain for chain in syntax.chains if chain[0] not in syntax.assigned or _is_triton_global(function, chain[0])
    ]


def resolve(function: FunctionType, chain: Chain) -> list[Binding]:
    """A binding for each step. The last holds the value that is reached, or ABSENT."""
    name, free = chain[0], function.__code__.co_freevars
    if name in free and function.__closure__:
        cell = function.__closure__[free.index(name)]
        try:
            steps = [Binding(cell, name, cell.cell_contents)]
        except ValueError:  # not yet assigned
            steps = [Binding(cell, name, ABSENT)]
    else:
        steps = [Binding(function.__globals__, name, function.__globals__.get(name, ABSENT))]
    for name in chain[1:]:
        owner = steps[-1].value
        inner = getattr(owner, name, ABSENT)
        # A method's result depends on its object, so the object is what was reached.
        if inner is ABSENT or inspect.ismethod(inner) or (inspect.isbuiltin(inner) and not inspect.ismodule(owner)):
            break
        steps.append(Binding(owner, name, inner))
    return steps


class Bytecode(NamedTuple):
    """What a function and those within it name. Unlike its source, this is always at hand."""

    outside: tuple[str, ...]  # globals, builtins and free variables
    names: tuple[str, ...]  # attributes too
    imports: tuple[str, ...]
    has_effects: bool
    text: str


@functools.lru_cache(maxsize=4096)
def bytecode_of(code: CodeType) -> Bytecode:
    inner = [bytecode_of(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    steps = list(dis.get_instructions(code))
    outside = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")] + list(code.co_freevars)
    outside += [name for one in inner for name in one.outside if name not in code.co_cellvars]
    imports = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
    constants = [sorted(map(repr, one)) if isinstance(one, frozenset) else one for one in code.co_consts]
    return Bytecode(
        tuple(dict.fromkeys(outside)),
        tuple(dict.fromkeys((*code.co_names, *(name for one in inner for name in one.names)))),
        (*imports, *(name for one in inner for name in one.imports)),
        any(one.has_effects for one in inner)
        or any(step.opname in ("STORE_GLOBAL", "STORE_ATTR") for step in steps)
        or any(step.opname == "STORE_DEREF" and step.argval in code.co_freevars for step in steps),
        f"{code.co_code!r} {code.co_names} {[one for one in constants if not isinstance(one, CodeType)]} "
        f"{[one.text for one in inner]}",
    )


def source_of(function: FunctionType) -> str:
    return _source_of(function.__code__, function.__code__.co_filename) or function.__name__


@functools.lru_cache(maxsize=4096)
def _source_of(code: CodeType, _file: str) -> str:
    """Code objects of different files can be equal, so the file is part of the cache's key."""
    try:
        return textwrap.dedent(inspect.getsource(code))
    except (OSError, TypeError):  # generated, like a dataclass's __init__
        return ""
