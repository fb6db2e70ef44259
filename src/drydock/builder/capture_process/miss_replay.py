"""Makes a host's logged calls again at the end of a build."""

import copy
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from drydock.compiler.jit.calls import Call
from drydock.compiler.jit.fakes import UNKNOWN_RANGE, FakeTensor, NamedDtype, dtype_named
from drydock.jobs.inputs.misses import Miss
from drydock.schema.constants import fields_checksum, simplified, to_value
from drydock.schema.dtypes import DTYPES
from drydock.schema.identity import fingerprint
from drydock.schema.tensors import is_descriptor, is_tensor
from drydock.schema.values import OMITTED, Kind, Value

_OMITTED = object()


class _NotInScript(Exception):
    """The log names an object that only the script could supply."""


@dataclass
class _SeenKernel:
    """What the script's own calls of one kernel showed."""

    name: str
    templates: dict[object, Call] = field(default_factory=dict)  # one for each config, without its tensors
    objects: dict[object, Any] = field(default_factory=dict)  # by the text or checksum that a log gives them
    symbolic: set[str] = field(default_factory=set)  # arguments that were given a dtype or a function
    textual: set[str] = field(default_factory=set)  # and those that were given a string

    def remember(self, value: Any) -> None:
        if is_descriptor(value):
            example = copy.copy(value)
            example.base = None
            self.objects["descriptor", repr(value.layout) if hasattr(value, "layout") else None] = example
        elif isinstance(simplified(value), tuple):
            self.objects[fields_checksum(value)] = type(value)
            for item in simplified(value):
                self.remember(item)
        elif not is_tensor(value) and (constant := to_value(value)).kind == Kind.SYMBOL:
            self.objects[constant.text] = value
            self.objects.setdefault(constant.text.partition("@")[0], value)

    def recall(self, key: object, what: str) -> Any:
        if key not in self.objects:
            raise _NotInScript(what)
        return self.objects[key]

    def value_of(self, logged: Any, takes_symbols: bool) -> Any:
        if isinstance(logged, str) and takes_symbols:  # hosts without Triton name a dtype or function by a string
            return self.objects.get(logged) or dtype_named(logged) or logged
        if not isinstance(logged, dict):
            return logged
        if "float" in logged:
            return struct.unpack(">d", bytes.fromhex(logged["float"]))[0]
        if "symbol" in logged:
            return dtype_named(logged["symbol"]) or self.recall(logged["symbol"], logged["symbol"])
        if "pointer" in logged:
            return _tensor(logged["pointer"], int(logged["offset"]), int(logged["allocation"]))
        if "tuple" in logged:
            items = [self.value_of(item, takes_symbols) for item in logged["tuple"]]
            return self.recall(logged["fields"], "such a named tuple")(*items) if logged["fields"] else tuple(items)
        if "descriptor" in logged:
            descriptor = copy.copy(self.recall(("descriptor", logged.get("layout")), "such a descriptor"))
            descriptor.base, descriptor.block_shape = _tensor(logged["descriptor"], 0, 0), list(logged["block"])
            descriptor.shape = descriptor.strides = descriptor.block_shape  # only their rank is compiled in
            return descriptor
        return _OMITTED


def _kinds_in(value: Value) -> Iterator[Kind]:
    yield value.kind
    for item in value.items:
        yield from _kinds_in(item)


def _tensor(dtype: str, offset: int, allocation: int) -> FakeTensor:
    return FakeTensor(NamedDtype(DTYPES[DTYPES.index(dtype)]), offset, allocation or UNKNOWN_RANGE)


def _under_config(template: Call, given: Mapping[str, Any], options: Mapping[str, Any]) -> Call | None:
    """The call with the template's config, unless the logged arguments or options contradict that config."""
    config = template.config
    settings = {name: template.values[name] for name, value in template.values.items() if value is not _OMITTED}
    own_options = {name: template.options[name] for name in template.config_options | template.forced_options}
    stated = {**given, **options}
    tuned = settings | {name: own_options[name] for name in template.config_options}
    if any(name in stated and to_value(stated[name]) != to_value(value) for name, value in tuned.items()):
        return None
    parameters = template.function.signature.parameters
    defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
    values = {name: value for name, value in defaults.items() if name not in template.computed} | settings | dict(given)
    if missing := [name for name in parameters if name not in values]:
        raise _NotInScript(f"a value for {missing[0]}")
    if config and config.keys and settings.keys() <= given.keys():  # the host chose the config, so pruning allowed it
        pairs = zip(parameters, config.keys[0], strict=True)
        config = replace(
            config, keys=(tuple(to_value(values[name]) if part.kind else OMITTED for name, part in pairs),)
        )
    forced = template.forced_options - options.keys()
    ordered = {name: values[name] for name in parameters}
    return replace(template, values=ordered, options=own_options | dict(options), config=config, forced_options=forced)


def _left_out(miss: Miss, reason: str) -> str:
    return f"{miss.location}: warning: this call of {miss.kernel} is left out: {reason}."


def unknown_kernels(misses: Sequence[Miss], seen: frozenset[tuple[str, str]]) -> list[str]:
    unknown = (miss for miss in misses if ("miss", miss.location) not in seen)
    return [_left_out(miss, "the script launches no such kernel") for miss in unknown]


class MissReplay:
    def __init__(self, misses: Sequence[Miss]) -> None:
        self._misses = misses
        self._seen: dict[str, _SeenKernel] = {}
        self.warnings: list[str] = []
        self.seen: set[tuple[str, str]] = set()  # the misses whose kernel this process has launched

    def observe(self, call: Call) -> None:
        if not self._misses:
            return
        seen = self._seen.setdefault(fingerprint(call.function), _SeenKernel(call.function.__name__))
        constexprs = {param.name for param in call.function.params if param.is_constexpr}
        for name, value in call.values.items():
            seen.remember(value)
            kinds = set(_kinds_in(to_value(value))) if name in constexprs else set()
            seen.symbolic |= {name} if Kind.SYMBOL in kinds else set()
            seen.textual |= {name} if Kind.STRING in kinds else set()
        tuned = call.config.values if call.config else [OMITTED] * len(call.values)
        pairs = zip(call.values.items(), tuned, strict=True)
        settings = {name: value if part.kind else _OMITTED for (name, value), part in pairs}
        options = tuple((name, to_value(call.options[name])) for name in sorted(call.config_options))
        seen.templates.setdefault((tuple(tuned), options), replace(call, values=settings))

    def calls(self) -> Iterator[tuple[Miss, Call]]:
        for miss in self._misses:
            try:
                yield from ((miss, call) for call in self._calls_for(miss))
            except _NotInScript as missing:
                self.skip(miss, f"the script never gives it {missing}. Add such a call to the script")
            except (ValueError, KeyError, TypeError, OverflowError, RecursionError, struct.error):
                self.skip(miss, "the line is malformed")

    def skip(self, miss: Miss, reason: str) -> None:
        self.warnings.append(_left_out(miss, reason))

    def _calls_for(self, miss: Miss) -> list[Call]:
        # A kernel's identity may differ by target, and an extra variant is harmless, so a unique name is enough.
        named = [each for each in self._seen.values() if each.name == miss.kernel]
        seen = self._seen.get(miss.identity) or (named[0] if len(named) == 1 else None)
        if seen is not None:
            self.seen.add(("miss", miss.location))
        if seen is None or miss.args is None:
            return []
        first = next(iter(seen.templates.values()))
        pairs = zip(first.function.params, miss.args, strict=False)
        values = {
            param.name: seen.value_of(logged, param.name in seen.symbolic - seen.textual) for param, logged in pairs
        }
        given = {name: value for name, value in values.items() if value is not _OMITTED}
        options = {name: seen.value_of(logged, False) for name, logged in miss.options.items()}
        calls = [call for template in seen.templates.values() if (call := _under_config(template, given, options))]
        bare = replace(first, values=dict.fromkeys(first.values, _OMITTED), config=None, config_options=frozenset())
        return calls or list(filter(None, [_under_config(bare, given, options)]))
