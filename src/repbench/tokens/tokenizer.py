"""A fitted tokenizer, and the vocabulary that follows from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from repbench.cohort.events import DISCHARGE_PREFIX
from repbench.config.arms import CONTROL_MAPS, Tokenization
from repbench.config.patterns import SEPARATOR, without_result
from repbench.config.site import ItemCategories
from repbench.config.time_encodings import TIME_ENCODINGS
from repbench.io import storage
from repbench.io.files import StrPath
from repbench.io.timelines import END, SPECIAL_TOKENS, UNKNOWN, Layout
from repbench.tokens.bins import is_reachable
from repbench.tokens.code_maps import replace_item_with_category

FIRST_TIME_TOKEN = len(SPECIAL_TOKENS)
RARE = "[RARE "


def rare_name(code: str, family: str | None) -> str:
    """The name that a code shares with the other rare ones of its family, or of its place in the prefix.

    >>> rare_name("LAB//1//mg", "lab"), rare_name("RACE//X", None)
    ('[RARE lab]', '[RARE race]')
    """
    return f"{RARE}{family or code.partition(SEPARATOR)[0].lower()}]"


@dataclass(frozen=True)
class Vocabulary:
    """Special tokens, time tokens, shared value tokens, then each code followed by its fused bins."""

    shared_names: list[str]
    codes: list[str]
    layout: Layout
    code_tokens: NDArray[np.int32]  # By position in `Tokenizer.codes`.
    fused_tokens: NDArray[np.int32]  # By that position and the bin.

    @cached_property
    def names(self) -> list[str]:
        names = list(self.shared_names)
        for code, tokens in zip(self.codes, self.fused_tokens.tolist(), strict=True):
            names += [code, *(f"{code}[Q{number}]" for number, token in enumerate(tokens) if token != UNKNOWN)]
        return names


@dataclass(frozen=True)
class Tokenizer:
    """All that was fitted on the training split. `codes` and the keys of the statistics are names after renaming."""

    spec: Tokenization
    codes: list[str]
    breakpoints: dict[str, list[float]]
    reference_ranges: dict[str, list[float]]
    medians_and_scales: dict[str, list[float]]
    code_map: dict[str, str]
    item_categories: ItemCategories

    def rename(self, code: str, family: str | None) -> str | None:
        """A native code's name here, or None if it has none."""
        if code in self.code_map:
            return self.code_map[code]
        if family not in self.item_categories:
            return code
        # A category also covers items that training never saw. A control has nowhere to put them.
        if self.spec.code_map in CONTROL_MAPS:
            return None
        return replace_item_with_category(code, self.item_categories[family])

    @cached_property
    def rows(self) -> dict[str, int]:
        """Each name's position in `codes`."""
        return {name: row for row, name in enumerate(self.codes)}

    def name_of(self, code: str, family: str | None) -> str | None:
        """The entry of `codes` that stands for a native code: its own, that without its result, or its family's.

        Rare codes are not stored, so one that training never saw counts as rare too.
        """
        names = self.rename(code, family), self.rename(without_result(code), family), rare_name(code, family)
        return next((name for name in names if name in self.rows), None)

    @cached_property
    def is_rare_token(self) -> NDArray[np.bool_]:
        """For each token, whether it is one that rare codes share, with or without a fused bin."""
        starts = [0, *self.vocabulary.code_tokens, self.vocabulary.layout.vocab_size]
        return np.repeat([False, *(name.startswith(RARE) for name in self.codes)], np.diff(starts))

    @cached_property
    def is_end_token(self) -> NDArray[np.bool_]:
        """For each token, whether an admission ends with it."""
        endings = (f"{DISCHARGE_PREFIX}{SEPARATOR}", rare_name(DISCHARGE_PREFIX, None), SPECIAL_TOKENS[END])
        return np.array([name.startswith(endings) for name in self.vocabulary.names])

    @cached_property
    def vocabulary(self) -> Vocabulary:
        spec = self.spec
        names = [*SPECIAL_TOKENS, *(TIME_ENCODINGS[spec.time_encoding].token_names if spec.time_tokens else ())]
        first_value_token = len(names)
        if spec.values == "xval":
            names.append("[NUM]")
        elif spec.values == "bins" and not spec.fused:
            names += [f"[Q{number}]" for number in range(spec.bins)]
        is_reached = np.zeros((len(self.codes), spec.bins if spec.fused else 0), dtype=bool)
        if spec.fused and (rows := [row for row, code in enumerate(self.codes) if code in self.breakpoints]):
            is_reached[rows] = is_reachable(np.array([self.breakpoints[self.codes[row]] for row in rows], np.float32))
        starts = np.cumsum([len(names), *1 + is_reached.sum(axis=1)], dtype=np.int32)
        fused_tokens = np.where(is_reached, starts[:-1, None] + is_reached.cumsum(axis=1, dtype=np.int32), UNKNOWN)
        fused_bins = tuple(is_reached.sum(axis=1).tolist()) if spec.fused else ()
        layout = Layout(int(starts[-1]), first_value_token, len(names) - first_value_token, fused_bins)
        return Vocabulary(names, self.codes, layout, starts[:-1], fused_tokens)

    def save(self, path: StrPath, data_name: str) -> None:
        fitted = {name: getattr(self, name) for name in self.__dataclass_fields__}
        content = {**fitted, "spec": self.spec.as_dict(), "tokens": self.vocabulary.names}
        storage.write_json(content, path, "tokenizer", data_name)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        content = storage.read_json(path, "tokenizer")
        content["spec"] = Tokenization.parse(content["spec"], str(path))
        return cls(**{name: content[name] for name in cls.__dataclass_fields__})
