"""AMD's cards, as ROCm finds and masks them.

They are read from the kernel's KFD topology, as ROCm's runtime does: PyTorch's wheels bring that runtime, and none of
the tools. ROCR_VISIBLE_DEVICES selects among the cards, and HIP's mask then selects among what is left.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tunery_workers.gpus.nvidia import MASK as CUDA_MASK
from tunery_workers.interface import SettingsError

ROCR_MASK, HIP_MASK, OPENCL_MASK = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"
NODES, DEVICES = "/sys/devices/virtual/kfd/kfd/topology/nodes", "/dev/dri"
_INTEGRATED = {80001, 90002, 90009, 90012, 100103, 100303, 100305, 100306, 110003, 110500, 110502, 110503}
"""The `gfx_target_version` of the graphics in Ryzen processors. Strix Halo, which is made for training, is not here."""


@dataclass(frozen=True)
class Card:
    index: str
    uuid: str
    is_integrated: bool
    is_permitted: bool


def query() -> str:
    """A line of sh. Like ROCm, it skips a card whose device a container or a cgroup withholds."""
    return (
        f'n=0; while [ -d {NODES}/$n ]; do (d=; line=; while read -r name value; do line="$line $name=$value"; '
        f'[ "$name" != drm_render_minor ] || d={DEVICES}/renderD$value; done <{NODES}/$n/properties; '
        '[ -e "$d" ] || exit; export LC_ALL=C; case $( (: <>"$d") 2>&1) in "") echo "kfd permitted=1$line" ;; '
        '*denied*) echo "kfd permitted=0$line" ;; esac) 2>/dev/null; n=$((n + 1)); done'
    )


def parse(output: str) -> list[Card]:
    cards: list[Card] = []
    for line in re.findall(r"(?m)^kfd (.*)$", output):
        node = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", line)}
        if node.get("simd_count"):
            uuid = f"GPU-{node['unique_id']:016x}" if node.get("unique_id") else ""
            is_integrated = node.get("gfx_target_version") in _INTEGRATED
            cards.append(Card(str(len(cards)), uuid, is_integrated, bool(node["permitted"])))
    return cards


def failure(cards: Sequence[Card]) -> str:
    """ROCm does not start at all if one card is closed to the user."""
    if all(card.is_permitted for card in cards):
        return ""
    return f"the user may not open AMD's cards in {DEVICES} (that takes the group `render` or `video`)"


def usable(cards: Sequence[Card], listed: Sequence[str] | None, environment: Mapping[str, str]) -> tuple[str, ...]:
    """Their indexes before any mask, which is how ROCR_VISIBLE_DEVICES names them."""
    masks = [name for name in (ROCR_MASK, HIP_MASK if HIP_MASK in environment else CUDA_MASK) if name in environment]
    visible = list(cards)
    for name in masks:
        visible = _masked(visible, environment[name])
    if listed is None:
        return tuple(card.index for card in visible if not card.is_integrated)
    wanted = {name: _find(cards, name) for name in listed}
    if absent := [name for name, card in wanted.items() if card is None]:
        raise SettingsError(f"`gpus` lists {', '.join(absent)}, but the machine has {len(cards)} AMD GPU(s), from 0")
    if hidden := [name for name, card in wanted.items() if card not in visible]:
        mask = " with ".join(f"{name}={environment[name]}" for name in masks)
        raise SettingsError(f"`gpus` lists {', '.join(hidden)}, which {mask} hides")
    return tuple(dict.fromkeys(card.index for card in wanted.values() if card))


def variables(gpus: Sequence[str]) -> dict[str, str]:
    """ROCr's mask holds for HIP, OpenCL and OpenMP alike. The others count within it, so none may be inherited."""
    within = ",".join(map(str, range(len(gpus))))
    return {ROCR_MASK: ",".join(gpus), **dict.fromkeys([HIP_MASK, CUDA_MASK, OPENCL_MASK], within)}


def _masked(cards: Sequence[Card], mask: str) -> list[Card]:
    """A mask ends at an entry that names no card, or one that it has named."""
    visible: list[Card] = []
    for entry in mask.split(","):
        if (card := _find(cards, entry.strip())) is None or card in visible:
            break
        visible.append(card)
    return visible


def _find(cards: Sequence[Card], name: str) -> Card | None:
    if name.isdecimal():
        return cards[int(name)] if int(name) < len(cards) else None
    matches = [card for card in cards if len(name) > len("GPU-") and card.uuid.upper().startswith(name.upper())]
    return matches[0] if len(matches) == 1 else None
