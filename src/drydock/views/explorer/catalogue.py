"""A page's index of functions, kernels and variants, and the packed parts that it names."""

import base64
import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from drydock.schema.errors import DrydockError
from drydock.schema.kernel import Contents, Kernel, Variant
from drydock.schema.stages import TEXT_STAGES
from drydock.views import stages
from drydock.views.explorer import parts
from drydock.views.explorer.calls import opened
from drydock.views.explorer.contract import TIERS
from drydock.views.explorer.functions import function_part
from drydock.views.inspect.costs import launch_count
from drydock.views.inspect.differences import differences, settings_of
from drydock.views.inspect.facts import declaration, variant_terms
from drydock.views.printing import one_line, printable, warn
from drydock.views.selection import folded_kernels, kernel_labels

_PASSES_AT_ONCE = 32  # variants; the IR after every pass is megabytes for each
# A page is read in order, so the parts that it opens with come before these.
_LOAD_ORDER = {"function": -1, "source": 1, "llir": 1, "sass": 1, "passes": 2}
_MAX_CACHED_BYTES = 256 * 2**20


@dataclass(frozen=True)
class PageData:
    index: dict[str, Any]
    packed: dict[str, str]  # by key: JSON, deflated, in base64


def _key(kind: str, *inputs: bytes) -> str:
    digest = hashlib.sha256(b"".join(hashlib.sha256(one).digest() for one in inputs))
    return f"{kind}-{digest.hexdigest()[:20]}"


def _pack(part: object) -> str:
    return base64.b64encode(zlib.compress(json.dumps(part, separators=(",", ":")).encode())).decode()


def _sass_key(variant: Variant) -> str:
    return _key("sass", variant.binary.read(), variant.stages.get("ptx", b""), variant.stages.get("llir", b""))


def _passes_key(variant: Variant) -> str:
    inputs = (variant.stages[name] for name in sorted(variant.stages) if name.startswith(("job", "source", "llir")))
    return _key("passes", variant.target.encode(), variant.triton.encode(), *inputs)


def _shareable(error: DrydockError) -> str:
    """A tool's own output, below the first line, may name the user's folders and package index."""
    return str(error).partition("\n")[0].replace(os.path.expanduser("~/"), "~/")


@lru_cache(maxsize=1)  # a watch publishes one build several times, as its slow parts arrive
def _facts_of(contents: Contents) -> dict[Variant, dict[str, Any]]:
    return {variant: parts.facts_part(kernel, variant) for kernel in contents.kernels for variant in kernel.variants}


@lru_cache(maxsize=1)
def _function_parts(contents: Contents) -> list[dict[str, Any]]:
    if not contents.functions:
        return []
    try:
        with opened(contents) as bundle:
            return [function_part(bundle, contents, function) for function in contents.functions]
    except DrydockError as error:  # the kernels are still worth showing
        return [{"note": printable(f"No plan: {_shareable(error)}")}] * len(contents.functions)


class Catalogue:
    """Caches each part by a digest of its inputs, so that a watch remakes only the parts that an edit changed."""

    def __init__(self, tools: stages.Tools, passes_of: stages.PassesOf | None) -> None:
        self._tools = tools
        self._passes_of = passes_of
        self._packed: dict[str, str] = {}
        self._failures: dict[str, str] = {}

    def page_data(self, contents: Contents) -> PageData:
        """Make the quick parts, and include the slow parts that `complete` has made so far."""
        used: dict[str, str] = {}

        def part(key: str, make: Callable[[], object] | None = None) -> str | dict[str, str]:
            if make and key not in self._packed:
                self._packed[key] = _pack(make())
            if packed := self._packed.get(key):
                used[key] = packed
                return key
            return {"note": self._failures[key]} if key in self._failures else {"pending": "yes"}

        def whole(kind: str, data: object) -> str | dict[str, str]:
            return part(_key(kind, json.dumps(data).encode()), lambda: data)

        def variant_entry(kernel: Kernel, variant: Variant, label: str) -> dict[str, Any]:
            shown = {}
            for stage in stages.stages_of(variant):
                if stage == "sass":
                    shown[stage] = part(_sass_key(variant))
                elif stage in TEXT_STAGES:
                    content = stages.stage_bytes(kernel, variant, stage)
                    make = partial(parts.stage_part, variant, stage, content.decode(errors="replace"))
                    shown[stage] = part(_key(stage, content, variant.stages.get("llir", b"")), make)
            sources = {name: variant.stages[f"file:{name}"] for name in stages.source_files(variant)}
            own = stages.own_file(kernel, list(sources))
            facts, settings = _facts_of(contents)[variant], settings_of(kernel, variant)
            terms = printable(variant_terms(kernel, variant))
            return {
                "target": variant.target,
                "tier": variant.tier,
                "label": printable(label),
                "terms": terms,
                "settings": [one_line(f"{name}={value}") for name, value in settings.items()],
                "mark": _key("", json.dumps([variant.target, variant.tier, terms.partition(" (")[0]]).encode())[-6:],
                "warned": bool(facts["warnings"]),
                "advice": len(facts["advice"]),
                "advised": any(one["kind"] != "fallback" for one in facts["advice"]),  # most fallbacks lose something
                "facts": whole("facts", facts),
                "files": [
                    [name, part(_key("file", sources[name]), partial(parts.source_part, sources[name]))]
                    for name in sorted(sources, key=lambda name: (name != own, "/triton/" in name))
                ],
                "stages": shown,
                "passes": {"note": why} if (why := self._why_no_passes(variant)) else part(_passes_key(variant)),
            }

        def kernel_entry(label: str, kernel: Kernel) -> dict[str, Any]:
            found, facts = differences(kernel), [_facts_of(contents)[variant] for variant in kernel.variants]
            labels = (" ".join(found.terms(number) or alone(kernel)) for number in range(len(facts)))
            return {
                "name": kernel.name,
                "qualified": kernel.qualified_name,
                "label": label,
                "origin": kernel.origin,
                "declaration": printable(declaration(label, kernel)),
                "doc": printable(kernel.doc),
                "table": whole("table", parts.table_part(kernel, found, facts)),
                "variants": list(map(partial(variant_entry, kernel), kernel.variants, labels)),
            }

        def alone(kernel: Kernel) -> list[str]:
            """Where nothing differs, the constexprs say the most."""
            settings = settings_of(kernel, kernel.variants[0])
            return [f"{one.name}={settings[one.name]}" for one in kernel.arguments if one.flags]

        labelled = zip(kernel_labels(contents), contents.kernels, strict=True)
        functions = [
            {
                "name": function.name,
                "origin": function.origin,
                "launches": max(
                    (launch_count(region) for plan in function.plans for region in plan.regions), default=0
                ),
                "part": whole("function", data),
            }
            for function, data in zip(contents.functions, _function_parts(contents), strict=True)
        ]
        index = {
            "kernels": [kernel_entry(label, kernel) for label, kernel in labelled if kernel.variants],
            "functions": functions,
            "opensAtPlan": bool(folded_kernels(contents)) or any(function.model for function in contents.functions),
            "tiers": TIERS,
        }
        if sum(map(len, list(self._packed.values()))) > _MAX_CACHED_BYTES:
            self._packed = dict(used)
        return PageData(
            index, dict(sorted(used.items(), key=lambda item: _LOAD_ORDER.get(item[0].partition("-")[0], 0)))
        )

    def _why_no_passes(self, variant: Variant) -> str | None:
        if not self._passes_of:
            return "The passes were left out with --no-passes."
        return None if "job" in variant.stages else "The bundle holds no compiler input for this variant."

    def complete(self, contents: Contents, note: Callable[[str], None] = warn) -> Iterator[bool]:
        """Make the slow parts, SASS and then passes. One that fails becomes a note.

        The generator yields False after each part, and True after each batch.
        """

        def sass(variants: Sequence[Variant]) -> Iterator[object]:
            texts = stages.sass_of(variants, self._tools)
            return (parts.stage_part(variant, "sass", text) for variant, text in zip(variants, texts, strict=True))

        def passes(variants: Sequence[Variant]) -> Iterator[object]:
            assert self._passes_of
            return map(parts.passes_part, self._passes_of(variants))

        variants = [variant for kernel in contents.kernels for variant in kernel.variants]
        cubins = {_sass_key(variant): variant for variant in variants if "sass" in stages.stages_of(variant)}
        jobs = {_passes_key(variant): variant for variant in variants if not self._why_no_passes(variant)}
        for what, make, wanted, size in (
            ("SASS", sass, cubins, len(cubins)),
            ("passes", passes, jobs, _PASSES_AT_ONCE),
        ):
            keys = [key for key in wanted if key not in self._packed]
            while keys:
                batch, keys = keys[:size], keys[size:]
                try:
                    for key, made in zip(batch, make([wanted[key] for key in batch]), strict=True):
                        self._packed[key] = _pack(made)
                        yield False
                except DrydockError as error:
                    self._failures |= dict.fromkeys(batch, printable(f"No {what}: {_shareable(error)}"))
                    note(f"warning: the page has no {what} for {len(batch)} of the variants: {error}")
                yield True
