"""NVIDIA's cards and MIG slices, as `nvidia-smi` lists them and as CUDA names them.

nvidia-smi numbers cards by their place on the bus. By default CUDA puts the fastest first, so one index can mean two
cards. Under a mask, a job therefore gets the mask's own words for its cards, and the order in which they were meant.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from tunery_workers.interface import SettingsError

MASK, ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"
BUS = "/sys/bus/pci/devices"
_BUS_ORDER, _DEFAULT_ORDER = "PCI_BUS_ID", "FASTEST_FIRST"
_ON_BUS = "nvidia-on-bus"
_CARD = re.compile(r"GPU (\d+): (.*) \(UUID: (\S+)\)")
_SLICE = re.compile(r"\s+MIG .*\(UUID: (MIG-\S+)\)")


@dataclass
class Card:
    index: str
    model: str
    uuid: str
    is_partitioned: bool = False
    """In MIG mode only its slices can compute, and it may have none."""
    slices: list[str] = field(default_factory=list)


def query(limit: str) -> str:
    """A line of sh. `limit` goes before each call. Drivers from before MIG refuse the second."""
    modes = "--query-gpu=uuid,mig.mode.current --format=csv,noheader"
    return (
        f"if command -v nvidia-smi >/dev/null; then {limit} nvidia-smi -L; code=$?; "
        f'[ $code != 0 ] || {limit} nvidia-smi {modes} || [ $? -lt 124 ] || code=137; echo; echo "nvidia-smi $code"; fi'
    )


def bus_query() -> str:
    return f"grep -qs 0x10de {BUS}/*/vendor && echo {_ON_BUS}"


def is_on_bus(output: str) -> bool:
    """Tells a broken driver from an nvidia-smi that came with the image of an AMD machine."""
    return _ON_BUS in output.splitlines()


def failure(output: str) -> str:
    """Why `query` gave no list that can be trusted. Empty if it did, or if the machine has no nvidia-smi."""
    if not (ending := re.search(r"(?m)^nvidia-smi (\d+)$", output)):
        return ""
    if ending[1] == "0" and (parse(output) or "No devices" in output):
        return ""
    if ending[1] == "137":
        return "nvidia-smi does not answer"
    lines = output[: ending.start()].replace(_ON_BUS, "").splitlines()
    said = next((line for line in lines if line.strip() and not (_CARD.match(line) or _SLICE.match(line))), "")
    what = "listed no GPU" if ending[1] == "0" else f"exited with code {ending[1]}"
    return f"nvidia-smi {what}" + (f" ({said.strip()[:200]})" if said else "")


def parse(output: str) -> list[Card]:
    cards: list[Card] = []
    for line in output.splitlines():
        if (card := _CARD.match(line)) and all(each.uuid != card[3] for each in cards):
            cards.append(Card(card[1], card[2], card[3], is_partitioned=f"{card[3]}, Enabled" in output))
        elif cards and (piece := _SLICE.match(line)):
            cards[-1].is_partitioned = True
            cards[-1].slices.append(piece[1])
    return cards


def usable(cards: Sequence[Card], listed: Sequence[str] | None, environment: Mapping[str, str]) -> tuple[str, ...]:
    """With no `cards`, as on a Jetson, the list and the mask are taken at their word."""
    mask = environment.get(MASK)
    if not cards:
        names = {name: name for name in (listed or () if mask is None else _entries(mask))}
        return _select(names, {name: [name] for name in listed or ()}, mask)
    if mask is None:
        # Where a card is partitioned, CUDA's indexes are no longer nvidia-smi's in any order.
        by_uuid = any(card.is_partitioned for card in cards)
        names = _names(cards, [card.uuid if by_uuid else card.index for card in cards])
    elif _is_order_known(cards, mask, environment):
        names = _names(cards, _entries(mask))
    else:
        return _in_unknown_order(cards, listed, mask)
    if listed is None:
        # Whole cards go first, for a trial that takes several: a process may see only one slice.
        return tuple(sorted(names.values(), key=lambda name: name.startswith("MIG-")))
    wanted = {name: list(_names(cards, [name])) for name in listed}
    if absent := [name for name, devices in wanted.items() if not devices]:
        raise SettingsError(f"`gpus` lists {', '.join(absent)}, which `nvidia-smi -L` does not show as usable")
    return _select(names, wanted, mask)


def variables(gpus: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """The order is always set, or a study's `env` could change what an index means."""
    order = environment.get(ORDER) or _DEFAULT_ORDER if MASK in environment else _BUS_ORDER
    return {MASK: ",".join(gpus), ORDER: order}


def _entries(mask: str) -> list[str]:
    """CUDA stops at the first entry that names no device, such as -1."""
    entries = (entry.strip() for entry in mask.split(","))
    return list(takewhile(lambda entry: entry.isdecimal() or entry.startswith(("GPU-", "MIG-")), entries))


def _names(cards: Sequence[Card], entries: Sequence[str]) -> dict[str, str]:
    """By the UUID of each device that the entries make visible, how a job is to name it."""
    names: dict[str, str] = {}
    for entry in entries:
        matches = [card for card in cards if entry == card.index or card.uuid.startswith(entry)]
        slices = [uuid for card in cards for uuid in card.slices if uuid.startswith(entry)]
        if len(matches) == 1 and matches[0].is_partitioned:
            names |= {uuid: uuid for uuid in matches[0].slices}
        elif len(matches) == 1:
            names.setdefault(matches[0].uuid, entry)
        elif len(slices) == 1:
            names[slices[0]] = slices[0]
        elif entry.startswith("MIG-GPU-"):  # CUDA still takes this older form, which nvidia-smi no longer prints.
            names[entry] = entry
        else:
            break
    return names


def _select(names: Mapping[str, str], wanted: Mapping[str, Sequence[str]], mask: str | None) -> tuple[str, ...]:
    if hidden := [name for name, devices in wanted.items() if not names.keys() & devices]:
        raise SettingsError(f"`gpus` lists {', '.join(hidden)}, which {MASK}={mask} hides")
    return tuple(dict.fromkeys(names[each] for devices in wanted.values() for each in devices if each in names))


def _is_order_known(cards: Sequence[Card], mask: str, environment: Mapping[str, str]) -> bool:
    """Among cards of one model none is the fastest, and CUDA keeps the order of the bus."""
    has_indexes = any(entry.isdecimal() for entry in _entries(mask))
    return not has_indexes or environment.get(ORDER) == _BUS_ORDER or len({card.model for card in cards}) == 1


def _in_unknown_order(cards: Sequence[Card], listed: Sequence[str] | None, mask: str) -> tuple[str, ...]:
    """The mask's entries can be handed out, but nothing says which card each is."""
    entries = takewhile(lambda entry: not entry.isdecimal() or int(entry) < len(cards), _entries(mask))
    visible = tuple(dict.fromkeys(entries))
    if listed is None or set(listed) == set(visible):
        return visible
    raise SettingsError(
        f"cannot tell whether `gpus` is within {MASK}={mask}, since CUDA numbers cards of different models in another "
        f"order than nvidia-smi; set {ORDER}={_BUS_ORDER} beside the mask, or leave `gpus` out"
    )
