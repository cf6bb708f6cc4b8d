"""The result for texts, each of which has its own tokens."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpushap.errors import InputError
from gpushap.results.explanation import Explanation
from gpushap.results.shaped import rows_and_outputs
from gpushap_kernels.arrays import Array


@dataclass(frozen=True, eq=False, repr=False)
class TextExplanation:
    """`values`, `data` and `feature_names` are lists with an entry for each text.

    `e[0]` is a plain `Explanation` of one text, whose `data` joins up to that text. `e[:, :, "POSITIVE"]`
    chooses an output.
    """

    _texts: tuple[Explanation, ...]
    output_names: list[str] | None

    @property
    def values(self) -> list[Array]:
        return [text.values for text in self]

    @property
    def data(self) -> list[Array]:
        return [text.data for text in self]

    @property
    def feature_names(self) -> list[list[str]]:
        return [text.feature_names for text in self]

    @property
    def base_values(self) -> Array:
        return np.array([text.base_values for text in self])

    @property
    def diagnostics(self) -> dict[str, Array]:
        names = self._texts[0].diagnostics if self._texts else ()
        return {name: np.array([text.diagnostics[name] for text in self]) for name in names}

    @property
    def method(self) -> str:
        return "partition"

    @property
    def shape(self) -> tuple[int | None, ...]:
        """None stands for the tokens."""
        return (len(self), None, *(self._texts[0].shape[1:] if self._texts else ()))

    @property
    def abs(self) -> "TextExplanation":
        return replace(self, _texts=tuple(text.abs for text in self))

    def __len__(self) -> int:
        return len(self._texts)

    def __iter__(self) -> Iterator[Explanation]:
        return iter(self._texts)

    def __repr__(self) -> str:
        return (
            f"<TextExplanation: {len(self):,} texts, {sum(map(len, self)):,} tokens, method {self.method!r}>"
        )

    def __getitem__(self, key: Any) -> Any:
        rows, *others = key if isinstance(key, tuple) else (key,)
        axes = ("row", "feature", "output")[: len(self.shape)]
        if rows is not Ellipsis and not np.ndim(chosen := np.arange(len(self))[rows]):
            return self._texts[chosen][tuple(others)]
        rows, _, *output = rows_and_outputs(key, axes, 1)
        texts, names = [self._texts[row] for row in np.arange(len(self))[rows]], self.output_names
        if output and texts:
            names = replace(texts[0], output_names=names)[:, output[0]].output_names
            places = [(self.output_names or []).index(name) for name in names or ()]
            keeps_axis = isinstance(output[0], slice) or np.ndim(output[0])
            texts = [text[:, places if keeps_axis else places[0]] for text in texts]
        return TextExplanation(tuple(texts), names)

    def mean(self, axis: int = 0) -> Explanation:
        """For each distinct token, over all its places in the texts, as `sum` is. `plots.bar` draws it."""
        return self._by_token("mean", axis)

    def sum(self, axis: int = 0) -> Explanation:
        return self._by_token("sum", axis)

    def _by_token(self, how: str, axis: int) -> Explanation:
        if axis != 0 or not any(map(len, self)):
            raise InputError(f"{how} is over the texts (axis 0), and needs at least one token")
        first, tokens = self._texts[0], np.concatenate(self._tokens())
        found = pd.DataFrame(np.concatenate(self.values)).groupby(tokens, sort=False).agg(how)
        return replace(
            first,
            values=found.to_numpy().reshape(-1, *first.shape[1:]),
            base_values=first.base_values * np.nan,
            feature_names=found.index.tolist(),
            output_names=self.output_names,
            diagnostics={},
            inputs=None,
            operation=f"{how} {first.operation or 'attribution'}",
        )

    def _tokens(self) -> list[Array]:
        return [np.array([name.rstrip() for name in text.feature_names], object) for text in self]

    def to_frame(self) -> pd.DataFrame:
        """One line for each token and output: row, position, token, output, attribution and base_value."""
        lines = [
            (int(text.row_numbers[0]), place, token, output, float(value), float(base))
            for text, tokens in zip(self, self._tokens(), strict=True)
            for place, token in enumerate(tokens)
            for output, value, base in zip(
                np.ravel(np.array(text.output_names, object)),
                np.ravel(text.values[place]),
                np.ravel(text.base_values),
                strict=True,
            )
        ]
        return pd.DataFrame(
            lines, columns=["row", "position", "token", "output", "attribution", "base_value"]
        )

    def to_shap(self) -> Any:
        """The same result as a `shap.Explanation`, which shap's text plot draws."""
        import shap

        def ragged(arrays: list[Array]) -> Array:
            return np.fromiter(arrays, object, len(arrays))

        return shap.Explanation(
            ragged(self.values),
            self.base_values,
            tuple(self.data),
            feature_names=[tokens.tolist() for tokens in self._tokens()],
            output_names=self.output_names if len(self.shape) == 3 else None,
        )


def distinct_names(tokens: Sequence[str]) -> list[str]:
    """A token's name gains a space each time that it comes again, since features' names must differ."""
    seen: Counter[str] = Counter()
    names = []
    for token in tokens:
        names.append(token + " " * seen[token])
        seen[token] += 1
    return names
