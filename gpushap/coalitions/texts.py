"""A text's tokens as players."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gpushap.coalitions.calling import Caller
from gpushap.coalitions.engine import RowError
from gpushap.coalitions.evaluator import SampleError
from gpushap.coalitions.owen import Request
from gpushap.data.background import Masker
from gpushap.errors import InputError
from gpushap.validation import require_choice
from gpushap_kernels.arrays import Array

Span = tuple[int, int]
# How readily a text parts between two tokens. Being far from the middle costs up to 1.
_IN_WORD, _AT_MARK, _WORD, _CLAUSE, _SENTENCE = -4, -2, 0, 0.8, 2
_ENDS_SENTENCE = re.compile(r"[.!?…]\W*\s|[\n\u3002\uff01\uff1f]")
_ENDS_CLAUSE = re.compile(r"[,;:)\u2014]\W*\s|[\u3001\uff0c]")


class Text(Masker):
    """Hides a text's tokens behind `mask_token`, and joins them into words, clauses and sentences.

    `tokenizer` is a Hugging Face tokenizer, a function that lists a text's tokens, or a regular expression
    for what parts them; by default that is anything but letters and digits. `mask_token` is the tokenizer's
    own, or else "...". With `collapse_mask_token` one stands for a whole run of hidden tokens; "auto" does
    that unless the token is the tokenizer's own.
    """

    def __init__(
        self,
        tokenizer: Any = None,
        mask_token: str | None = None,
        collapse_mask_token: bool | str = "auto",
        output_type: str = "string",
    ) -> None:
        require_choice("collapse_mask_token", collapse_mask_token, ("auto", True, False))
        require_choice("output_type", output_type, ("string",))
        if not isinstance(mask_token, str | None):
            raise InputError(f"mask_token must be text, not {mask_token!r}")
        try:
            self.tokenizer = tokenizer if callable(tokenizer) else re.compile(tokenizer or r"\W+")
        except (TypeError, re.error) as error:
            raise InputError(
                f"the tokenizer is neither a function nor a regular expression: {error}"
            ) from None
        own = getattr(tokenizer, "mask_token", None) if mask_token is None else None
        self.mask_token: str = own or ("..." if mask_token is None else mask_token)
        self.collapse_mask_token = not own if collapse_mask_token == "auto" else bool(collapse_mask_token)


class Tokens:
    """One text, as a hierarchy. What lies between tokens stays, except within a collapsed run."""

    def __init__(self, text: str, masker: Text) -> None:
        self.text, self._masker, self._spans = text, masker, _tidied(text, _spans(text, masker.tokenizer))
        self.size, spans, mask = len(self._spans), self._spans, masker.mask_token
        self._readiness = np.array([_readiness(text, *pair) for pair in pairwise(spans)], np.float64)
        # Each hidden token with what follows it, so that any run of them is one slice.
        gaps = [text[left[1] : right[0]] for left, right in pairwise(spans)]
        self._hidden = mask + "".join(gap + mask for gap in gaps)
        self._hidden_starts = list(accumulate((len(mask) + len(gap) for gap in gaps), initial=0))

    @property
    def tokens(self) -> list[str]:
        return [self.text[start:stop] for start, stop in self._spans]

    @property
    def pieces(self) -> list[str]:
        """Each token with what follows it. They join up to the text."""
        edges = [0, *(start for start, _ in self._spans[1:]), len(self.text)]
        return [self.text[start:stop] for start, stop in pairwise(edges)][: self.size]

    def split(self, start: int, stop: int) -> int:
        off_centre = np.abs(np.arange(start + 1, stop) * 2 - start - stop) / (stop - start)
        return start + 1 + int(np.argmax(self._readiness[start : stop - 1] - off_centre))

    def shown(self, coalition: int) -> tuple[int, str]:
        """The number of tokens in the text that the model sees, and that text."""
        absent = ~coalition & ((1 << self.size) - 1)
        parts, place, count, mask = [], 0, self.size, self._masker.mask_token
        while absent:
            lowest = absent & -absent
            first, last = lowest.bit_length() - 1, (absent & ~(absent + lowest)).bit_length() - 1
            absent &= absent + lowest
            if self._masker.collapse_mask_token:
                hidden, count = mask, count - (last - first)
            else:
                hidden = self._hidden[self._hidden_starts[first] : self._hidden_starts[last] + len(mask)]
            parts += [self.text[place : self._spans[first][0]], hidden]
            place = self._spans[last][1]
        return count, "".join([*parts, self.text[place:]])


class Strings(list[str]):
    """A list, which tokenizers take. Functions that were written for shap expect an array's `tolist`."""

    def tolist(self) -> list[str]:
        return list(self)


class TextGames:
    def __init__(
        self,
        texts: Sequence[str],
        masker: Text,
        call: Caller,
        first_row: int,
        fits: Callable[[int, int], bool],
    ) -> None:
        """`fits` says whether one call may take so many texts, of so many tokens each."""
        self.hierarchies = [Tokens(text, masker) for text in texts]
        self._call, self._first_row, self._fits = call, first_row, fits

    def worth(self, requests: list[Request]) -> Array:
        """Each distinct text is evaluated once, beside others of its length, so that little is padded."""
        shown = [(row, self.hierarchies[row].shown(each)) for row, wanted in requests for each in wanted]
        row_of = {sample: row for row, sample in reversed(shown)}
        batches: list[list[tuple[int, str]]] = []
        for sample in sorted(row_of):
            is_alike = batches and sample[0] <= 1.25 * batches[-1][0][0] + 4
            if not is_alike or not self._fits(len(batches[-1]) + 1, sample[0]):
                batches.append([])
            batches[-1].append(sample)
        worth_of: dict[tuple[int, str], Array] = {}
        for batch in batches:
            try:
                worth_of.update(zip(batch, self._outputs([text for _, text in batch]), strict=True))
            except SampleError as error:
                raise RowError(
                    self._first_row + row_of[batch[error.sample]], error.problem
                ) from error.__cause__
        return np.array([worth_of[sample] for _, sample in shown])

    def _outputs(self, texts: list[str]) -> Array:
        return self._call(lambda run: Strings(texts[run]), len(texts))


def read_texts(X: Any) -> list[str]:
    X = X["text"] if isinstance(X, Mapping) and "text" in X else X
    X = X.to_pylist() if hasattr(X, "to_pylist") else X
    if not np.iterable(X) or isinstance(X, Mapping | bytes) or hasattr(X, "columns"):
        raise InputError(f"pass a text, or a list or one column of texts, not a {type(X).__name__}")
    texts = [X] if isinstance(X, str) else list(X)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"row {row:,} (counting from 0) is {repr(text)[:40]}, which is not a text")
    return list(map(str, texts))


def _spans(text: str, tokenizer: Any) -> list[Span]:
    if isinstance(tokenizer, re.Pattern):
        edges = [0, *(edge for match in tokenizer.finditer(text) for edge in match.span()), len(text)]
        return list(zip(edges[::2], edges[1::2], strict=True))
    is_hubs = hasattr(tokenizer, "is_fast")
    gives_offsets = is_hubs or "return_offsets_mapping" in _parameters(tokenizer)
    found = tokenizer(text, return_offsets_mapping=True) if gives_offsets else tokenizer(text)
    if isinstance(found, Mapping):
        if found.get("offset_mapping") is not None:
            return [span for span in found["offset_mapping"] if span is not None]
        found = found.get("input_ids")
    spans, place = [], 0
    for token in found if np.iterable(found) and not isinstance(found, str) else [found]:
        if found is token or not isinstance(token, str) or (start := text.find(token, place)) < 0:
            raise InputError(
                f"the tokenizer gave {repr(token)[:40]} for a token, which cannot be found in the text. "
                f"It must "
                "list parts of the text in order, or give an offset_mapping as a fast tokenizer does"
            )
        spans.append((start, place := start + len(token)))
    return spans


def _parameters(function: Any) -> Mapping[str, Any]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # some built-in functions have no signature
        return {}


def _tidied(text: str, spans: list[Span]) -> list[Span]:
    """Without spaces and special tokens. The tokens for the bytes of one character become one."""
    kept: list[Span] = []
    for start, stop in spans:
        token = text[start:stop]
        start, stop = start + len(token) - len(token.lstrip()), start + len(token.rstrip())
        if start < stop and kept and start < kept[-1][1]:
            kept[-1] = (kept[-1][0], max(kept[-1][1], stop))
        elif start < stop:
            kept.append((start, stop))
    return kept


def _readiness(text: str, left: Span, right: Span) -> float:
    between = text[left[1] - 1 : right[0]]  # from the last character of the first token
    if _ENDS_SENTENCE.search(between):
        return _SENTENCE
    if _ENDS_CLAUSE.search(between):
        return _CLAUSE
    if any(map(str.isspace, between)):
        return _WORD
    return _IN_WORD if (between + text[right[0]]).isalnum() else _AT_MARK
