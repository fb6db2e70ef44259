"""Carries a command into each Python that its script starts, however deep. Python imports this module as it starts.

It may run in another Python than ours, so it uses only the standard library, and the syntax of Python 3.7.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import json
import os
import re
import shlex
import subprocess
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_VARIABLE = "DRYDOCK_SUBPROCESSES"
_FOLDER = os.path.dirname(os.path.abspath(__file__))
_MANAGER = "TRITON_CACHE_MANAGER"
_REFUSING_MANAGER = "drydock.compiler.unreached:CacheManager"
# Each of these starts a Python that does not import this module.
_OUT_OF_REACH = re.compile(
    r"(\bpython[\d.]*['\"]?( +-[bBdOPqsuvx]+| +-[WX] *\S+)* +-[bBdOPqsuvx]*[EIS]"
    r"|(\bPYTHONPATH=(?!\S*PYTHONPATH)|\benv +(-i?|-u *PYTHONPATH) ).*\bpython[\d.]*['\"]? )"
)
# After a script's name, -c would be the script's own option.
_RUNS_TEXT = re.compile(r"\bpython[\d.]*['\"]?( +-[bBdEIOPqsSuvx]+| +-[WX] *\S+)* +-[bBdEIOPqsSuvx]*c")


def _origin(name: str) -> str | None:
    spec = importlib.util.find_spec(name)
    return os.path.realpath(spec.origin) if spec and spec.origin else None


def _installation() -> list[str | None]:
    return [sys.version, _origin("drydock"), _origin("triton")]


def pass_on(
    command: str,
    entry: str,
    keywords: Mapping[str, object],
    *,
    is_strict: bool,
    after: Sequence[str] = ("triton",),
    notes: str | None = None,
    variables: Sequence[str] = (),
) -> None:
    """From now on, each subprocess calls `entry`, which is "module:function", once it imports a module of `after`.

    With the file `notes`, it does so as it starts, and only if its Python, Drydock and Triton are ours. Any other says
    so in that file. One that cannot call `entry` warns at a launch, or raises if `is_strict`. A subprocess that is
    given an environment without the `variables` gets ours. If `is_strict`, one that is out of reach cannot compile.
    """
    manager = _users_manager()
    if is_strict and not notes:
        os.environ[_MANAGER], variables = _REFUSING_MANAGER, [*variables, _MANAGER]
    ours = _installation()
    homes = {os.path.dirname(os.path.dirname(origin)) for origin in ours[1:] if origin}
    paths = [
        path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path and os.path.realpath(path) in homes
    ]
    orders = {"command": command, "entry": entry, "keywords": keywords, "is_strict": is_strict, "notes": notes}
    orders.update(installation=ours, prefix=sys.prefix, paths=[os.path.abspath(path) for path in paths])
    orders.update(after=after, variables={name: os.environ[name] for name in variables if name in os.environ})
    orders.update(manager=manager)
    os.environ[_VARIABLE] = json.dumps(orders)
    os.environ["PYTHONPATH"] = _with_paths(os.environ.get("PYTHONPATH", ""), [_FOLDER])
    _keep_in_environments(orders)
    _keep_users_manager(manager)
    if sys.flags.ignore_environment or sys.flags.no_site:
        _warn(orders, f"`drydock {command}` cannot reach spawned workers, which inherit Python's -I, -E or -S.")


def _users_manager() -> str | None:
    named = os.environ.get(_MANAGER)
    return json.loads(os.environ.get(_VARIABLE, "{}")).get("manager") if named == _REFUSING_MANAGER else named


def _keep_users_manager(manager: str | None) -> None:
    """This process is reached, so here the refusing manager's name stands for the one that Triton would have had."""
    module, _, refusing = _REFUSING_MANAGER.partition(":")
    home, _, own = (manager or "triton.runtime.cache:FileCacheManager").partition(":")

    def find(name: str) -> Any:
        if name != refusing:
            raise AttributeError(name)
        return getattr(importlib.import_module(home), own)

    if os.environ.get(_MANAGER) == _REFUSING_MANAGER:
        sys.modules[module] = types.ModuleType(module)
        vars(sys.modules[module])["__getattr__"] = find


def _with_paths(given: str, paths: Sequence[str]) -> str:
    return os.pathsep.join([*paths, *(path for path in given.split(os.pathsep) if given and path not in paths)])


def _keep_in_environments(orders: Mapping[str, Any]) -> None:
    """A script may change its own environment, or give a subprocess a new one."""
    text, start = json.dumps(orders), subprocess.Popen.__init__
    put, unset, run_line = os.putenv, os.unsetenv, os.system

    def completed(given: Mapping[Any, Any]) -> dict[str, str]:
        own = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        path = _with_paths(own.get("PYTHONPATH", ""), [_FOLDER])
        return {_VARIABLE: text, **orders["variables"], **own, "PYTHONPATH": path}

    def putenv(name: Any, value: Any) -> None:
        put(name, _with_paths(os.fsdecode(value), [_FOLDER]) if os.fsdecode(name) == "PYTHONPATH" else value)

    def unsetenv(name: Any) -> None:
        if os.fsdecode(name) == "PYTHONPATH":
            put(name, _FOLDER)
        elif os.fsdecode(name) not in (_VARIABLE, *orders["variables"]):
            unset(name)

    @functools.wraps(start)
    def start_with_orders(process: Any, args: Any, *rest: Any, **options: Any) -> None:
        if isinstance(args, (str, list, tuple)):
            _check_reach(orders, args if isinstance(args, str) else " ".join(map(str, args)))
        if options.get("env") is not None:
            options["env"] = completed(options["env"])
        start(process, args, *rest, **options)

    def system(command: Any) -> int:
        _check_reach(orders, os.fsdecode(command))
        return run_line(command)

    def completing(call: Callable[..., Any]) -> Callable[..., Any]:
        def call_with_orders(path: Any, argv: Any, env: Any, **options: Any) -> Any:
            return call(path, argv, env if env is None else completed(env), **options)

        return functools.wraps(call)(call_with_orders)

    subprocess.Popen.__init__ = start_with_orders  # type: ignore[method-assign, assignment]
    vars(os).update(putenv=putenv, unsetenv=unsetenv, system=system)
    starters = ("execve", "posix_spawn", "posix_spawnp")
    vars(os).update({name: completing(vars(os)[name]) for name in starters if name in vars(os)})


def _check_reach(orders: Mapping[str, Any], line: str) -> None:
    """Libraries put their questions to Python with -c, so such a command is never refused."""
    if "-X drydock" in line or not _OUT_OF_REACH.search(line):
        return
    message = (
        f"`drydock {orders['command']}` cannot reach {shlex.quote(line[:200])}, which ignores or replaces PYTHONPATH. "
        "If it launches kernels, start it without -I, -E or -S, and only add to PYTHONPATH."
    )
    if orders["is_strict"] and not orders["notes"] and not _RUNS_TEXT.search(line):
        raise RuntimeError(message)
    _warn(orders, message)


def _warn(orders: Mapping[str, Any], message: str) -> None:
    if not orders["notes"]:
        print(f"warning: {message}", file=sys.stderr)
    elif os.path.isdir(os.path.dirname(orders["notes"])):
        with open(orders["notes"], "a") as notes:
            notes.write(json.dumps(f"warning: {message}") + "\n")


def _enter(orders: Mapping[str, Any]) -> None:
    module, _, function = orders["entry"].partition(":")
    getattr(importlib.import_module(module), function)(**orders["keywords"])


def _leave_out(orders: Mapping[str, Any], reason: str) -> None:
    message = f"`drydock {orders['command']}` leaves out the launches of a subprocess of {sys.executable}: {reason}"
    if not importlib.util.find_spec("triton"):
        return
    functions = importlib.import_module("triton.runtime.jit").JITFunction
    run = functions.run

    def object_and_run(*args: Any, **kwargs: Any) -> Any:
        if orders["is_strict"]:
            raise RuntimeError(message)
        functions.run = run
        _warn(orders, message)
        return run(*args, **kwargs)

    functions.run = object_and_run
    if orders["notes"]:  # with no GPU, it may never get as far as a launch
        _warn(orders, message)


def _enter_or_leave_out(orders: Mapping[str, Any]) -> None:
    if orders["notes"]:
        _leave_out(orders, "its Python, Drydock or Triton is not the build's. Start it with sys.executable.")
        return
    try:
        _enter(orders)
    except Exception as error:  # the script might catch it, and go on with the JIT
        remedy = " Install Drydock there." if isinstance(error, ImportError) else ""
        _leave_out(orders, f"{str(error).rstrip('.')}.{remedy}")


def _after_import(names: Sequence[str], action: Callable[[], None]) -> None:
    """Most subprocesses never import Triton, and others first set the variables that it reads."""
    machinery, waiting = vars(importlib)["_bootstrap"], [action]
    find_and_load = machinery._find_and_load_unlocked

    def find_load_and_act(name: str, *rest: object) -> Any:
        module = find_and_load(name, *rest)
        if name in names and waiting:
            waiting.pop()()
        return module

    machinery._find_and_load_unlocked = find_load_and_act


def _run_the_hidden_one() -> None:
    """A distribution or the user may have a module of this name too."""
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _FOLDER]
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


def _follow(orders: Mapping[str, Any]) -> None:
    _keep_in_environments(orders)
    if orders["prefix"] == sys.prefix:  # the script may have taken a fetched Triton off PYTHONPATH
        sys.path[:0] = [path for path in orders["paths"] if path not in sys.path]
    if orders["notes"] and _installation() == orders["installation"]:
        _enter(orders)
    elif "triton" in sys.modules:
        _enter_or_leave_out(orders)
    else:
        _after_import(orders["after"], functools.partial(_enter_or_leave_out, orders))


if __name__ == "sitecustomize":
    try:
        _run_the_hidden_one()
    finally:
        _keep_users_manager(_users_manager())
        if _VARIABLE in os.environ and "drydock" not in sys._xoptions:  # that option marks Drydock's own processes
            _follow(json.loads(os.environ[_VARIABLE]))
