"""Finds out whether the operands of a failed check came from uncomputed data.

Tensors carry that fact with them, but the numbers, booleans and lists read from them cannot. So this follows the
source backwards, through assignments, arguments and return values, to an expression that was seen to read such data.
"""

import ast
import functools
import sys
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
from drydock.capture.checks.frame_records import FrameRecord, Read, latest_records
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
from drydock.capture.storage import holds_uncomputed, is_tensor

# A path that ends in SIZE asks only about the value's size.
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
    *("narrow", "set", "filter", "nonzero", "flatnonzero", "argwhere", "unique", "where", "bincount", "repeat"),
    *("compress", "extract", "trim_zeros", "takewhile", "dropwhile", "groupby", "Counter", "frozenset", "fromkeys"),
    *("intersect1d", "setdiff1d", "union1d", "strip", "lstrip", "rstrip"),
}
_MAX_PATH_LENGTH = 6


@functools.cache
def _deciding_branches(node: ast.AST, collects: bool) -> tuple[ast.If | ast.While | ast.For, ...]:
    loops = (outer for outer in enclosing_in_scope(node) if isinstance(outer, Loop) and collects)
    jumps = (inner for loop in loops for inner in ast.walk(loop) if isinstance(inner, (ast.Break, ast.Continue)))
    around = (outer for inner in (node, *jumps) for outer in enclosing_in_scope(inner))
    return tuple(dict.fromkeys(outer for outer in around if isinstance(outer, (ast.If, ast.While, ast.For))))


class Origins:
    """One search, over the running `frames`. Where the source allows several histories, the answer is "derived"."""

    def __init__(self, frames: dict[FrameRecord, FrameType], unevaluated: ast.expr | None = None) -> None:
        """Python 3.10 lays a read to every call on its line, so there none counts within what is `unevaluated`."""
        self._frames = frames
        self._unread = set(ast.walk(unevaluated)) if unevaluated and sys.version_info < (3, 11) else set()
        self._seen: set[tuple[FrameRecord, ast.AST, Path]] = set()

    def is_derived(self, record: FrameRecord, node: ast.AST, path: Path = ()) -> bool:
        """Did the part `path` of the node's value come from uncomputed data?"""
        if len(path) > _MAX_PATH_LENGTH:
            path = _size_only(path)
        if (record, node, path) in self._seen:
            return False
        self._seen.add((record, node, path))
        match node:
            case ast.Call() if record.unequal_shapes.get(node):
                return self._is_built_from_derived(record, node, (SIZE,))
            case ast.Attribute(owner, name) | ast.Call(ast.Attribute(owner, name)) if name in _SIZES:
                return self.is_derived(record, owner, (SIZE,))
            case ast.Attribute(_, name) | ast.Call(ast.Attribute(_, name)) if name in _INDEPENDENT_OF_DATA:
                return False
            case ast.Call(ast.Name("len"), [sized]):
                return self.is_derived(record, sized, (SIZE,))
            case ast.Call(ast.Name(name)) if name in _TYPE_QUERIES:
                return False
        if isinstance(node, ast.expr) and (read := record.reads.get(node)) and self._was_read(record, node, read, path):
            return True
        return self._is_built_from_derived(record, node, path)

    def is_controlled(self, record: FrameRecord, node: ast.AST, *, collects: bool = False) -> bool:
        """Did uncomputed data decide whether the node ran? If it `collects`, leaving a loop early counts too."""
        return any(
            self.is_derived(record, branch.iter, (SIZE,))
            if isinstance(branch, ast.For)
            else self.is_derived(record, branch.test)
            for branch in _deciding_branches(node, collects)
        )

    def _any(self, record: FrameRecord, nodes: Iterable[ast.AST], path: Path = ()) -> bool:
        return any(self.is_derived(record, node, path) for node in nodes)

    def _is_built_from_derived(self, record: FrameRecord, node: ast.AST, path: Path) -> bool:
        wants_part = bool(path) and path[0] is not SIZE
        match node:
            case ast.Name():
                return self._is_name_derived(record, node, path)
            case ast.Attribute(owner):
                return self.is_derived(record, owner, (key_of(node), *path))
            case ast.Subscript(owner, index):
                part = path if isinstance(index, ast.Slice) else (key_of(node), *path)
                return self.is_derived(record, owner, part) or self.is_derived(record, index)
            case ast.Tuple(items) | ast.List(items) if wants_part:
                is_known = isinstance(path[0], int) and not any(isinstance(item, ast.Starred) for item in items)
                chosen = [item for index, item in enumerate(items) if not is_known or index == path[0]]
                return self._any(record, chosen, path[1:])
            case ast.Dict(keys, values) if wants_part:
                chosen = [
                    value
                    for key, value in zip(keys, values, strict=True)
                    if not isinstance(key, ast.Constant) or may_be_same(key.value, path[0])
                ]
                return self._any(record, chosen, path[1:])
            case ast.Call() if wants_part and (named := [k.value for k in node.keywords if k.arg == path[0]]):
                return self._any(record, named, path[1:])
            case ast.Call() if SIZE in path and called_name(node) in _SIZED_BY_VALUES:
                return self._any(record, ast.iter_child_nodes(node))
            case ast.Call(ast.Attribute(owner)):
                return self._any(record, (owner, *node.args, *node.keywords), _size_only(path))
            case ast.Set() | ast.SetComp() | ast.DictComp() if path == (SIZE,):
                return self._any(record, ast.iter_child_nodes(node))
            case ast.BinOp(left, ast.Mult(), right) if SIZE in path and ast.List in (type(left), type(right)):
                repeated, count = (left, right) if isinstance(left, ast.List) else (right, left)
                return self.is_derived(record, repeated, (SIZE,)) or self.is_derived(record, count)
            case ast.IfExp(test, body, orelse):
                return self.is_derived(record, test) or self._any(record, (body, orelse), path)
            case ast.comprehension(_, source, conditions):
                return self.is_derived(record, source, (SIZE,)) or self._any(record, conditions)
        return self._any(record, ast.iter_child_nodes(node), _size_only(path))

    def _was_read(self, record: FrameRecord, node: ast.expr, read: Read, path: Path) -> bool:
        if node in self._unread or self._is_from_earlier_iteration(record, node, read):
            return False
        if read.is_direct and (read.decides_shape or SIZE not in path):
            return True
        return read.callee is not None and self._is_result_derived(read.callee, node, path)

    def _is_result_derived(self, callee: FrameRecord, site: ast.expr, path: Path) -> bool:
        results = [node for node in nodes_in(callee.scope) if isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom))]
        is_plain_call = isinstance(site, ast.Call) and all(isinstance(result, ast.Return) for result in results)
        part = path if is_plain_call else _size_only(path)
        return any(
            (result.value and self.is_derived(callee, result.value, part))
            or (SIZE not in path and self.is_controlled(callee, result))
            or (not isinstance(result, ast.Return) and self.is_controlled(callee, result, collects=True))
            for result in results
        )

    def _is_from_earlier_iteration(self, record: FrameRecord, node: ast.expr, read: Read) -> bool:
        """Has the expression run again since the read, in the same loop as the check, and read nothing that time?"""
        if record not in self._frames or read.time > record.previous_visit():
            return False
        blocks = [
            outer
            for outer in enclosing_in_scope(node)
            if isinstance(outer, ast.If | Loop) and not (isinstance(outer, ast.For) and encloses(outer.iter, node))
        ]
        return any(isinstance(block, Loop) for block in blocks) and encloses(blocks[0], record.sites[0])

    def _is_name_derived(self, record: FrameRecord, use: ast.Name, path: Path) -> bool:
        for outer in enclosing_in_scope(use):
            for loop in outer.generators if isinstance(outer, Comprehension) else ():
                for binding in bind(loop.target, loop.iter, (ANY_ITEM,)):
                    if binding.name == use.id and not encloses(loop.iter, use):
                        return self.is_derived(record, binding.value, binding.source + path)
        if use is not getattr(parent_of(use), "func", None):
            # A function that is passed as an argument, as to a pool's `map`, may have run in another thread.
            functions = (ran for ran in list(latest_records.values()) if getattr(ran.scope, "name", None) == use.id)
            if any(ran.caller is None and self._is_result_derived(ran, use, path) for ran in functions):
                return True
        return self._is_view_of_uncomputed(record, use.id, path) or self._is_variable_derived(record, use.id, path, use)

    def _is_view_of_uncomputed(self, record: FrameRecord, name: str, path: Path) -> bool:
        """A NumPy view reads a tensor's memory without torch seeing it, and may be older than the launch."""
        if SIZE in path or not (frame := self._frames.get(record)):
            return False
        value = frame.f_locals.get(name, frame.f_globals.get(name))
        return hasattr(type(value), "__array_interface__") and not is_tensor(value) and holds_uncomputed(value)

    def _is_variable_derived(self, record: FrameRecord, name: str, path: Path, use: ast.expr | None) -> bool:
        scope = record.scope
        bindings, last = reaching(scope, name, path, use)
        if any(self._is_binding_derived(record, binding, path) for binding in bindings):
            return True
        if self._was_stored_elsewhere(record, name, path):
            return True
        if last:
            return False
        if isinstance(scope, Function) and name in parameters_of(scope):
            return self._is_argument_derived(record, scope, name, path)
        if isinstance(scope, ast.Module) or name in locals_of(scope):
            return False
        outer = self._record_of(scope_of(scope))
        return self._is_variable_derived(outer, name, path, outer.sites[0] if outer in self._frames else None)

    def _record_of(self, scope: Scope) -> FrameRecord:
        running = next((record for record in self._frames if record.scope is scope), None)
        return running or latest_records.setdefault(scope, FrameRecord(scope, tracer=None))

    def _is_binding_derived(self, record: FrameRecord, binding: Binding, path: Path) -> bool:
        rest = path[len(binding.target) :]
        if self.is_derived(record, binding.value, binding.source + (rest or _size_only(path))):
            return True
        # A branch on the data chooses among values, or how many are collected, but seldom among shapes.
        return (SIZE not in path or not binding.replaces) and self.is_controlled(
            record, binding.value, collects=not binding.replaces
        )

    def _is_argument_derived(self, record: FrameRecord, function: Function, name: str, path: Path) -> bool:
        if not (caller := record.caller):
            return False
        is_exact = name in (parameter.arg for parameter in (*function.args.args, *function.args.kwonlyargs))
        named = [
            site for site in record.call_sites if isinstance(site, ast.Call) and called_name(site) == function.name
        ]
        return any(
            self._any(caller, arguments_for(site, function, name), path if is_exact else _size_only(path))
            if isinstance(site, ast.Call)
            else self.is_derived(caller, site, _size_only(path))
            for site in named or record.call_sites
        )

    def _was_stored_elsewhere(self, user: FrameRecord, name: str, path: Path) -> bool:
        """Did another function put such a value in this global, this container or an attribute of this name?"""
        is_local = not isinstance(user.scope, ast.Module) and name in locals_of(user.scope)
        for record in list(latest_records.values()):
            if record is user or isinstance(record.scope, ast.Module):
                continue
            for binding in bindings_in(record.scope):
                if binding.name not in locals_of(record.scope):
                    is_shared = binding.name == name and (not is_local or user.scope in ancestors(record.scope))
                elif binding.name in parameters_of(record.scope) and binding.target:
                    is_shared = binding.target[:1] == path[:1] != (ANY_ITEM,) or _was_given(record, binding.name, name)
                else:
                    continue
                overlaps = is_shared and all(map(may_be_same, binding.target, path))
                if overlaps and self._is_binding_derived(record, binding, path):
                    return True
        return False


def _was_given(record: FrameRecord, parameter: str, name: str) -> bool:
    function = record.scope
    return isinstance(function, Function) and any(
        isinstance(argument, ast.Name) and argument.id == name
        for site in record.call_sites
        if isinstance(site, ast.Call)
        for argument in arguments_for(site, function, parameter)
    )


def _size_only(path: Path) -> Path:
    """The path to follow through an operation that mixes all parts of a value. Only a question of size survives."""
    return (SIZE,) if SIZE in path else ()
