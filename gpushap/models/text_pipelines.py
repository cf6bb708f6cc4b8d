"""A Hugging Face text-classification pipeline, as a function of texts."""

from typing import Any

import pandas as pd

from gpushap.errors import InputError
from gpushap.models.tensors import require_evaluation_mode


def is_hub_pipeline(model: object) -> bool:
    return any(
        kind.__name__ == "Pipeline" and kind.__module__.startswith("transformers.")
        for kind in type(model).__mro__
    )


class LabelScores:
    """Every label's score, whatever `top_k` the pipeline was made with."""

    def __init__(self, pipeline: Any) -> None:
        if not any(kind.__name__ == "TextClassificationPipeline" for kind in type(pipeline).__mro__):
            raise InputError(
                f"only a text-classification pipeline is explained as it is, not a "
                f"{type(pipeline).__name__}: "
                "pass a function that returns a number or a row of numbers for each input, and a masker"
            )
        require_evaluation_mode(pipeline.model)
        config, self._pipeline, self.device = pipeline.model.config, pipeline, pipeline.device
        self.labels = [config.id2label[number] for number in sorted(config.id2label)]
        if len(set(self.labels)) < len(self.labels):
            raise InputError("the pipeline's labels must differ, or their scores cannot be told apart")
        # Padding on the left would move the tokens to other positions.
        pads = None not in (pipeline.tokenizer.pad_token_id, getattr(config, "pad_token_id", None))
        self._is_batched = pads and pipeline.tokenizer.padding_side == "right"

    def __call__(self, texts: Any) -> pd.DataFrame:
        texts = [str(text) for text in texts]
        found = self._pipeline(texts, batch_size=len(texts) if self._is_batched else 1, top_k=None)
        scores = [{entry["label"]: entry["score"] for entry in entries} for entries in found]
        return pd.DataFrame([[each[label] for label in self.labels] for each in scores], columns=self.labels)
