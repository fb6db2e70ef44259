"""The GPU that a build is for, and the ways to name one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from drydock.schema.errors import UsageError, suggestion
from drydock.schema.target.gpus import ARCHITECTURES, CARDS, OTHER_NAMES, Card

KIB, MIB, GIB = 2**10, 2**20, 2**30
TENSOR_MEMORY_COLUMNS = 512

# What `--target BASE,KEY=VALUE` can state: the field, and its greatest value.
_KEYS = {
    "name": ("device", 127),
    "sms": ("multiprocessors", 2**16),
    "shared": ("shared_per_block", 16 * MIB),
    "memory": ("memory", 2**50),
    "l2": ("l2_cache", 2**31 - 1),
    "threads": ("threads_per_multiprocessor", 2**16),
}
# TORCH_CUDA_ARCH_LIST may hold these.
_FAMILIES = {
    "volta": "sm_70",
    "turing": "sm_75",
    "ampere": "sm_80 or sm_86",
    "ada": "sm_89",
    "hopper": "sm_90",
    "blackwell": "sm_100 or sm_120",
}
_ARCHITECTURE = re.compile(r"sm_([1-9][0-9]?)([0-9])|gfx([1-9][0-9]?)([0-9])[0-9a-f](?:-strict)?")


@dataclass(frozen=True)
class Target:
    """An architecture, and the properties of the fake GPU that a script sees during a build."""

    name: str
    device: str
    capability: tuple[int, int]
    warp_size: int
    multiprocessors: int
    shared_per_block: int
    shared_per_multiprocessor: int
    threads_per_multiprocessor: int
    registers_per_multiprocessor: int
    memory: int
    l2_cache: int
    is_integrated: bool = False
    # Those of the keys "name", "sms" and "shared" that are neither listed nor stated.
    assumed: tuple[str, ...] = field(default=(), compare=False)

    @property
    def backend(self) -> str:
        return backend_of(self.name)

    @property
    def arch(self) -> int | str:
        """The architecture as Triton spells it."""
        return int(self.name.removeprefix("sm_")) if self.backend == "cuda" else self.name

    @property
    def gcn_arch_name(self) -> str:
        """HIP adds an Instinct's features to its architecture. On CUDA, torch gives the device's name."""
        if self.backend == "cuda":
            return self.device
        return f"{self.name}:sramecc+:xnack-" if self.capability[0] == 9 else self.name

    @property
    def tensor_memory_columns(self) -> int:
        return 576 if self.name == "sm_107" else TENSOR_MEMORY_COLUMNS

    @property
    def label(self) -> str:
        """How a bundle names the target if it also has another card of the architecture. The runtime reads this."""
        return card_label(self.name, self.device, self.multiprocessors)


def card_label(architecture: str, device: str, multiprocessors: int) -> str:
    return f"{architecture} ({device}, {multiprocessors} SMs)"


def backend_of(target_name: str) -> str:
    return "cuda" if target_name.startswith("sm_") else "hip"


def architecture_of(target_name: str) -> str:
    """A bundle's name for a target is an architecture or a `Target.label`."""
    return target_name.partition(" ")[0]


def card_labels(target_names: Iterable[str]) -> list[str]:
    return sorted({name for name in target_names if name != architecture_of(name)})


def _capability(name: str) -> tuple[int, int]:
    found = _ARCHITECTURE.fullmatch(name)
    if not found:
        raise UsageError(f"{name!r} is no architecture. Write it as 90 or sm_90 for NVIDIA, and as gfx942 for AMD.")
    major, minor = map(int, filter(None, found.groups()))
    return major, minor


def _on_card(name: str, card: Card) -> Target:
    """The architecture with that card's figures, and with its limits too if the architecture's own are not listed."""
    capability, limits = _capability(name), ARCHITECTURES.get(name) or ARCHITECTURES[card.architecture]
    return Target(
        name,
        card.device,
        capability,
        64 if backend_of(name) == "hip" and capability[0] < 10 else 32,  # Triton allows an architecture one size
        card.multiprocessors,
        limits.shared_per_block * KIB,
        limits.shared_per_multiprocessor * KIB,
        limits.threads_per_multiprocessor,
        limits.registers_per_multiprocessor,
        card.memory * MIB,
        int(card.l2_cache * MIB),
        card.is_integrated,
    )


def _first_card(name: str) -> Card:
    return next(card for card in CARDS if card.architecture == name)


TARGETS = {card.architecture: _on_card(card.architecture, _first_card(card.architecture)) for card in CARDS}


def _simplified(card_name: str) -> str:
    return re.sub(r"nvidia|tesla|geforce|jetson|amd|instinct|radeon|[ _-]", "", card_name.lower())


_CARD_NAMED = {_simplified(name): card for card in reversed(CARDS) for name in (card.alias, card.device)}
_OTHER_NAMES = {_simplified(name): meaning for name, meaning in OTHER_NAMES.items()}


def any_target(target_name: str) -> Target:
    """The first card of a bundle's or a job's target. An architecture with no card borrows from the nearest."""
    name = architecture_of(target_name)
    if name in TARGETS:
        return TARGETS[name]
    major, minor = _capability(name)
    same_vendor = (target for target in TARGETS.values() if target.backend == backend_of(name))
    nearest = min(same_vendor, key=lambda other: (abs(other.capability[0] - major), abs(other.capability[1] - minor)))
    return replace(
        _on_card(name, _first_card(nearest.name)),
        device=f"{'NVIDIA' if nearest.backend == 'cuda' else 'AMD'} {name}",
        is_integrated=False,
        assumed=("name", "sms") if name in ARCHITECTURES else ("name", "sms", "shared"),
    )


def described(base: Target, stated: Mapping[str, Any]) -> Target:
    """The target with the values that are stated, by key. Another name is another card, so its count is in doubt."""
    assumed = base.assumed
    if stated.get("name", base.device) != base.device:
        card = next((one for one in CARDS if (one.architecture, one.device) == (base.name, stated["name"])), None)
        base, assumed = (_on_card(base.name, card), ()) if card else (base, ("sms", *assumed))
    target = replace(base, **{_KEYS[key][0]: value for key, value in stated.items()})
    return replace(
        target,
        shared_per_multiprocessor=target.shared_per_block + base.shared_per_multiprocessor - base.shared_per_block,
        assumed=tuple(key for key in _KEYS if key in assumed and key not in stated),
    )


def assumption_warning(target: Target) -> str | None:
    """Says which of the figures that decide what is built are borrowed from another card."""
    if not target.assumed:
        return None
    figures = ",".join(f"{key}={getattr(target, _KEYS[key][0])}" for key in target.assumed)
    example = ",".join(f"{key}=..." for key in target.assumed)
    return (
        f"warning: Drydock does not list this card, so the build for {target.name} assumes {figures}. "
        f"State the card's own by adding ,{example} to its name."
    )


def _architecture_name(text: str) -> str:
    # rocminfo names an ISA with its triple. torch and CMake add whether to keep the PTX, which no bundle runs.
    word = re.sub(r"^amdgcn-amd-amdhsa--|(\+ptx|-real|-virtual)$", "", text.strip().lower())
    if spelt := re.fullmatch(r"(?:cuda|hip):([^:]+)(?::(\d+))?", word):
        word = _architecture_name(spelt[1])
        if spelt[2] and _ARCHITECTURE.fullmatch(word) and spelt[2] != str(size := any_target(word).warp_size):
            raise UsageError(f"Triton builds {word} with warps of {size}, not {spelt[2]}. Write {word} alone.")
    if numbered := re.fullmatch(r"(?:(?:sm|compute)[_-]?)?(\d\d?)\.?(\d)([af]?)", word):
        word = f"sm_{numbered[1]}{numbered[2]}"
        if numbered[3] == "f":
            raise UsageError(f"Triton builds no family target such as {text}. Name each architecture, as in {word}.")
    if re.fullmatch(r"gfx[\d-]+generic", word):
        raise UsageError(f"Triton builds no generic target such as {text}. Name each architecture, as in gfx1100.")
    return re.sub(r"(:(sramecc|xnack)[+-])+$", "", word)  # Triton's code runs with either setting of each


def is_architecture(text: str) -> bool:
    """Whether the text names an architecture, and no card of it."""
    return bool(_ARCHITECTURE.fullmatch(_architecture_name(text)))


def _named(text: str) -> Target | None:
    if meaning := _OTHER_NAMES.get(_simplified(text)):
        return parse_target(meaning)
    if card := _CARD_NAMED.get(_simplified(text)):
        return _on_card(card.architecture, card)
    return any_target(_architecture_name(text)) if is_architecture(text) else None


def _card_within(text: str) -> str:
    """Suggest the card with the longest name that some of the text's words spell, as in `NVIDIA H100 NVL`."""
    words = re.findall(r"[a-z0-9]+", text.lower())[:32]
    spans = (_simplified("".join(words[start:end])) for end in range(len(words) + 1) for start in range(end))
    name = max((span for span in spans if span in _CARD_NAMED), key=len, default=None)
    return f" Did you mean {_CARD_NAMED[name].alias}?" if name else ""


def _unknown(text: str) -> UsageError:
    parts = re.findall(r"[^,;\s]+", text)
    if len(parts) > 1 and all(map(_named, parts)):
        return UsageError(f"{text!r} names several targets. Give each its own --target.")
    aliases = [card.alias for card in CARDS]
    if family := _FAMILIES.get(text.strip().lower().removesuffix("+ptx")):
        return UsageError(f"{text} is a family of GPUs. Did you mean {family}?")
    advice = _card_within(text) or suggestion(text.lower(), TARGETS) or suggestion(text.upper(), aliases)
    return UsageError(
        f"unknown target {text!r}.{advice} Give an architecture, such as sm_90 or gfx942, or describe the card, as in "
        f"'sm_90,name=NVIDIA H100 NVL,sms=132'. The cards listed are {', '.join(aliases)}."
    )


def _stated_value(key: str, text: str) -> str | int:
    most = _KEYS[key][1]
    if key == "name":
        if not (0 < len(text) <= most and text.isascii() and text.isprintable()):
            raise UsageError(f"a target's name is {text!r}, and must be 1 to {most} printable ASCII characters.")
        return text
    is_size = key in ("shared", "memory", "l2")
    found = re.fullmatch(
        r"([0-9]{1,16}(?:\.[0-9]+)?) ?(?:([kmg])i?b?)?" if is_size else "([0-9]{1,16})()", text.lower()
    )
    number = int(float(found[1]) * {"k": KIB, "m": MIB, "g": GIB}.get(found[2], 1)) if found else 0
    if not (KIB if is_size else 1) <= number <= most:
        kind = f"a size from 1 KiB to {most} bytes, such as 99KiB or 80GiB" if is_size else f"a number from 1 to {most}"
        raise UsageError(f"a target's {key} is {text!r}, and must be {kind}.")
    return number


def parse_target(text: str) -> Target:
    """Read `90`, `sm_90a`, `9.0`, `cuda:90:32`, `gfx942`, `H100` and the like, and any `,KEY=VALUE` after it."""
    base, *assignments = re.split(r",(?=\s*[\w-]+\s*=)", text)
    if not (target := _named(base)):
        raise _unknown(base)
    stated: dict[str, str | int] = {}
    for assignment in assignments:
        key, _, value = (part.strip() for part in assignment.partition("="))
        if key not in _KEYS:
            raise UsageError(f"a target has no {key}.{suggestion(key, _KEYS)} It takes {', '.join(_KEYS)}.")
        if key in stated:
            raise UsageError(f"{text!r} states {key} twice. Give each card its own --target.")
        stated[key] = _stated_value(key, value)
    return described(target, stated)
