"""Works back from a failed check to see whether its operands came from uncomputed data.

Tensors carry that fact with them, but the numbers, booleans and lists read from them cannot. So this follows the
source backwards, through assignments, arguments and return values, to an expression that was seen to read such data.
"""

import ast
from collections.abc import Iterable
from types import FrameType

from drydock.capture.checks.bindings import (
    ANY_ITEM,
    Binding,
    Path,
    bind,
    bindings_in,
    key_of,
    locals_of,
    may_be_same,
    reaching,
)
from drydock.capture.checks.syntax import (
    Comprehension,
    Function,
    Loop,
    Scope,
    ancestors,
    arguments_for,
    called_name,
    encloses,
    enclosing_in_scope,
    nodes_in,
    parameters_of,
    parent_of,
    scope_of,
)
from drydock.capture.checks.trails import Read, Trail, latest_trails
from drydock.capture.storage import holds_uncomputed, is_tensor

# Ends a path that asks only for a value's size.
SIZE = object()

_SIZES = {"shape", "size", "numel", "nelement", "nbytes", "stride", "strides"}
_INDEPENDENT_OF_DATA = {
    *("dtype", "device", "layout", "ndim", "dim", "element_size", "itemsize", "flags", "data_ptr", "storage_offset"),
    *("is_contiguous", "is_cuda", "is_cpu", "is_floating_point", "is_leaf", "requires_grad", "grad_fn"),
}
_TYPE_QUERIES = {"isinstance", "type", "hasattr", "callable"}
# The values given to these decide the size of their result.
_SIZED_BY_VALUES = {
    *("empty", "zeros", "ones", "full", "rand", "randn", "arange", "range", "new_empty", "new_zeros", "split"),
    *("narrow", "set", "filter", "nonzero", "flatnonzero", "argwhere", "unique"),
}
_MAX_PATH_LENGTH = 6


class Origins:
    """One search. It errs towards "derived" where the source allows several histories."""

    def __init__(self, live: dict[Trail, FrameType]) -> None:
        self._live = live
        self._seen: set[tuple[Trail, ast.AST, Path]] = set()

    def is_derived(self, trail: Trail, node: ast.AST, path: Path = ()) -> bool:
        """Did the part `path` of the node's value come from uncomputed data?"""
        if len(path) > _MAX_PATH_LENGTH:
            path = _size_only(path)
        if (trail, node, path) in self._seen:
            return False
        self._seen.add((trail, node, path))
        match node:
            case ast.Attribute(owner, name) | ast.Call(ast.Attribute(owner, name)) if name in _SIZES:
                return self.is_derived(trail, owner, (SIZE,))
            case ast.Attribute(_, name) | ast.Call(ast.Attribute(_, name)) if name in _INDEPENDENT_OF_DATA:
                return False
            case ast.Call(ast.Name("len"), [sized]):
                return self.is_derived(trail, sized, (SIZE,))
            case ast.Call(ast.Name(name)) if name in _TYPE_QUERIES:
                return False
        if isinstance(node, ast.expr) and (read := trail.reads.get(node)) and self._was_read(trail, node, read, path):
            return True
        return self._is_built_from_derived(trail, node, path)

    def is_controlled(self, trail: Trail, node: ast.AST) -> bool:
        """Did uncomputed data decide whether the node ran?"""
        branches = (outer for outer in enclosing_in_scope(node) if isinstance(outer, (ast.If, ast.While, ast.For)))
        return any(
            self.is_derived(trail, branch.iter, (SIZE,))
            if isinstance(branch, ast.For)
            else self.is_derived(trail, branch.test)
            for branch in branches
        )

    def _any(self, trail: Trail, nodes: Iterable[ast.AST], path: Path = ()) -> bool:
        return any(self.is_derived(trail, node, path) for node in nodes)

    def _is_built_from_derived(self, trail: Trail, node: ast.AST, path: Path) -> bool:
        wants_part = bool(path) and path[0] is not SIZE
        match node:
            case ast.Name():
                return self._is_name_derived(trail, node, path)
            case ast.Attribute(owner):
                return self.is_derived(trail, owner, (key_of(node), *path))
            case ast.Subscript(owner, index):
                part = path if isinstance(index, ast.Slice) else (key_of(node), *path)
                return self.is_derived(trail, owner, part) or self.is_derived(trail, index)
            case ast.Tuple(items) | ast.List(items) if wants_part:
                is_known = isinstance(path[0], int) and not any(isinstance(item, ast.Starred) for item in items)
                chosen = [item for index, item in enumerate(items) if not is_known or index == path[0]]
                return self._any(trail, chosen, path[1:])
            case ast.Dict(keys, values) if wants_part:
                chosen = [
                    value
                    for key, value in zip(keys, values, strict=True)
                    if not isinstance(key, ast.Constant) or may_be_same(key.value, path[0])
                ]
                return self._any(trail, chosen, path[1:])
            case ast.Call() if wants_part and (named := [k.value for k in node.keywords if k.arg == path[0]]):
                return self._any(trail, named, path[1:])
            case ast.Call() if SIZE in path and called_name(node) in _SIZED_BY_VALUES:
                return self._any(trail, ast.iter_child_nodes(node))
            case ast.Call(ast.Attribute(owner)):
                return self._any(trail, (owner, *node.args, *node.keywords), _size_only(path))
            case ast.IfExp(test, body, orelse):
                return self.is_derived(trail, test) or self._any(trail, (body, orelse), path)
            case ast.comprehension(_, source, conditions):
                return self.is_derived(trail, source, (SIZE,)) or self._any(trail, conditions)
        return self._any(trail, ast.iter_child_nodes(node), _size_only(path))

    def _was_read(self, trail: Trail, node: ast.expr, read: Read, path: Path) -> bool:
        if self._is_from_earlier_iteration(trail, node, read):
            return False
        if read.is_direct and (read.decides_shape or SIZE not in path):
            return True
        return read.callee is not None and self._is_result_derived(read.callee, node, path)

    def _is_result_derived(self, callee: Trail, site: ast.expr, path: Path) -> bool:
        results = [node for node in nodes_in(callee.scope) if isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom))]
        is_plain_call = isinstance(site, ast.Call) and all(isinstance(result, ast.Return) for result in results)
        part = path if is_plain_call else _size_only(path)
        return any(
            (result.value and self.is_derived(callee, result.value, part))
            or (SIZE not in path and self.is_controlled(callee, result))
            for result in results
        )

    def _is_from_earlier_iteration(self, trail: Trail, node: ast.expr, read: Read) -> bool:
        """The expression has run again since the read, in the same loop as the check, and read nothing this time."""
        if trail not in self._live or read.time > trail.previous_visit():
            return False
        blocks = [
            outer
            for outer in enclosing_in_scope(node)
            if isinstance(outer, ast.If | Loop) and not (isinstance(outer, ast.For) and encloses(outer.iter, node))
        ]
        return any(isinstance(block, Loop) for block in blocks) and encloses(blocks[0], trail.sites[0])

    def _is_name_derived(self, trail: Trail, use: ast.Name, path: Path) -> bool:
        for outer in enclosing_in_scope(use):
            for loop in outer.generators if isinstance(outer, Comprehension) else ():
                for binding in bind(loop.target, loop.iter, (ANY_ITEM,)):
                    if binding.name == use.id and not encloses(loop.iter, use):
                        return self.is_derived(trail, binding.value, binding.source + path)
        if use is not getattr(parent_of(use), "func", None):
            # Whatever a function is handed to, such as a pool's `map`, may have called it in another thread.
            functions = (ran for ran in list(latest_trails.values()) if getattr(ran.scope, "name", None) == use.id)
            if any(ran.caller is None and self._is_result_derived(ran, use, path) for ran in functions):
                return True
        return self._is_view_of_uncomputed(trail, use.id, path) or self._is_variable_derived(trail, use.id, path, use)

    def _is_view_of_uncomputed(self, trail: Trail, name: str, path: Path) -> bool:
        """A NumPy view reads a tensor's memory without torch seeing it, and may be older than the launch."""
        if SIZE in path or not (frame := self._live.get(trail)):
            return False
        value = frame.f_locals.get(name, frame.f_globals.get(name))
        return hasattr(type(value), "__array_interface__") and not is_tensor(value) and holds_uncomputed(value)

    def _is_variable_derived(self, trail: Trail, name: str, path: Path, use: ast.expr | None) -> bool:
        scope = trail.scope
        bindings, last = reaching(scope, name, path, use)
        if any(self._is_binding_derived(trail, binding, path) for binding in bindings):
            return True
        if self._was_stored_elsewhere(trail, name, path):
            return True
        if last:
            return False
        if isinstance(scope, Function) and name in parameters_of(scope):
            return self._is_argument_derived(trail, scope, name, path)
        if isinstance(scope, ast.Module) or name in locals_of(scope):
            return False
        outer = self._trail_of(scope_of(scope))
        return self._is_variable_derived(outer, name, path, outer.sites[0] if outer in self._live else None)

    def _trail_of(self, scope: Scope) -> Trail:
        running = next((trail for trail in self._live if trail.scope is scope), None)
        return running or latest_trails.setdefault(scope, Trail(scope, tracer=None))

    def _is_binding_derived(self, trail: Trail, binding: Binding, path: Path) -> bool:
        rest = path[len(binding.target) :]
        if self.is_derived(trail, binding.value, binding.source + (rest or _size_only(path))):
            return True
        # A branch on the data chooses among values, or how many are collected, but seldom among shapes.
        return (SIZE not in path or not binding.replaces) and self.is_controlled(trail, binding.value)

    def _is_argument_derived(self, trail: Trail, function: Function, name: str, path: Path) -> bool:
        if not (caller := trail.caller):
            return False
        is_exact = name in (parameter.arg for parameter in (*function.args.args, *function.args.kwonlyargs))
        named = [site for site in trail.call_sites if isinstance(site, ast.Call) and called_name(site) == function.name]
        return any(
            self._any(caller, arguments_for(site, function, name), path if is_exact else _size_only(path))
            if isinstance(site, ast.Call)
            else self.is_derived(caller, site, _size_only(path))
            for site in named or trail.call_sites
        )

    def _was_stored_elsewhere(self, user: Trail, name: str, path: Path) -> bool:
        """Did another function put such a value in this global, this container or an attribute of this name?"""
        is_local = not isinstance(user.scope, ast.Module) and name in locals_of(user.scope)
        for trail in list(latest_trails.values()):
            if trail is user or isinstance(trail.scope, ast.Module):
                continue
            for binding in bindings_in(trail.scope):
                if binding.name not in locals_of(trail.scope):
                    is_shared = binding.name == name and (not is_local or user.scope in ancestors(trail.scope))
                elif binding.name in parameters_of(trail.scope) and binding.target:
                    is_shared = binding.target[:1] == path[:1] != (ANY_ITEM,) or _was_given(trail, binding.name, name)
                else:
                    continue
                overlaps = is_shared and all(map(may_be_same, binding.target, path))
                if overlaps and self._is_binding_derived(trail, binding, path):
                    return True
        return False


def _was_given(trail: Trail, parameter: str, name: str) -> bool:
    function = trail.scope
    return isinstance(function, Function) and any(
        isinstance(argument, ast.Name) and argument.id == name
        for site in trail.call_sites
        if isinstance(site, ast.Call)
        for argument in arguments_for(site, function, parameter)
    )


def _size_only(path: Path) -> Path:
    """What is left of a question about a part after an operation that mixes all parts."""
    return (SIZE,) if SIZE in path else ()
