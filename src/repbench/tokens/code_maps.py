"""Code maps: rename codes by CLIF category, or by one of two controls that merge as many codes without its meaning."""

import heapq
from collections import Counter
from collections.abc import Mapping
from itertools import cycle

import numpy as np

from repbench.config.patterns import SEPARATOR
from repbench.config.site import ItemCategories

# Family, then code, then its count in the training split.
FamilyCounts = Mapping[str, Mapping[str, int]]


def replace_item_with_category(code: str, categories: Mapping[str, str]) -> str:
    """Replace the item by its category. The unit stays, and no value is converted.

    >>> replace_item_with_category("LAB//50931//mg/dL", {"50931": "glucose_serum"})
    'LAB//glucose_serum//mg/dL'
    """
    parts = code.split(SEPARATOR)
    for position, part in enumerate(parts):
        if part in categories:
            return SEPARATOR.join([*parts[:position], categories[part], *parts[position + 1 :]])
    return code


def fit_code_map(kind: str, counts: FamilyCounts, items: ItemCategories, seed: int) -> dict[str, str]:
    """The new name of every training code in the families that `items` covers."""
    renamed: dict[str, str] = {}
    for family in sorted(set(items) & set(counts)):
        native = counts[family]
        mapped = {code: replace_item_with_category(code, items[family]) for code in sorted(native)}
        targets: Counter[str] = Counter()
        for code, target in mapped.items():
            targets[target] += native[code]
        if kind == "randomized":
            shuffled = np.random.default_rng([seed, *family.encode()]).permutation(sorted(targets)).tolist()
            mapped = dict(zip(mapped, cycle(shuffled)))
        elif kind == "freqmatched":
            mapped = _frequency_matched(native, targets)
        renamed |= mapped
    return renamed


def _frequency_matched(native: Mapping[str, int], targets: Mapping[str, int]) -> dict[str, str]:
    """From the commonest code down, each takes the target that has most left to fill. Ties go by name."""
    unfilled = sorted((-count, target) for target, count in targets.items())
    assigned = {}
    for code in sorted(native, key=lambda code: (-native[code], code)):
        negative_room, assigned[code] = unfilled[0]
        heapq.heapreplace(unfilled, (negative_room + native[code], assigned[code]))
    return assigned
