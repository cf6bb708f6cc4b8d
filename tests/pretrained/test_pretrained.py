"""Real networks, loaded by name from the Hugging Face hub. `make test-pretrained` runs these."""

import numpy as np
import pytest
import shap
import timm
import torch
from sklearn.datasets import load_sample_image
from transformers import pipeline

import gpushap
from tests.oracles import all_coalitions, assert_close, owen_values

TEXTS = ["A dull plot, but wonderful acting!", "Unwatchably tedious. I hated it 😀"]


@pytest.fixture(scope="module")
def sentiment():
    return pipeline("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english")


@pytest.fixture(scope="module")
def resnet():
    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()


@pytest.fixture(scope="module")
def flower():
    pixels = torch.tensor(load_sample_image("flower.jpg")[:, 106:533]).permute(2, 0, 1)[None] / 255
    return (torch.nn.functional.interpolate(pixels, 128, mode="area") - 0.45) / 0.225


def positive(sentiment, texts):
    return np.array(
        [{s["label"]: s["score"] for s in each}["POSITIVE"] for each in sentiment(texts, top_k=None)]
    )


def test_a_pipeline_gives_the_owen_values_of_its_own_scores(sentiment):
    words = ["not", "bad", "at", "all"]
    worth = positive(
        sentiment, [" ".join(np.where(present, words, "[MASK]")) for present in all_coalitions(4)]
    )
    e = gpushap.explain(sentiment, [" ".join(words), *TEXTS], nsamples=60)
    assert e.output_names == ["NEGATIVE", "POSITIVE"]
    assert_close(e[0, :, "POSITIVE"].values, owen_values(worth[None], ((0, 1), (2, 3)))[0], 1e-4)
    liked = e[1:, :, "POSITIVE"]
    assert ["".join(pieces) for pieces in liked.data] == TEXTS
    np.testing.assert_allclose(
        liked.base_values + list(map(sum, liked.values)), positive(sentiment, TEXTS), atol=1e-5
    )
    assert liked.feature_names[0][liked.values[0].argmax()] == "wonderful"


def test_a_function_of_strings_with_a_tokenizer(sentiment):
    e = gpushap.explain(lambda texts: positive(sentiment, texts), "so good", sentiment.tokenizer)
    assert_close(e.values, gpushap.explain(sentiment, "so good")[:, "POSITIVE"].values, 1e-4)


def test_patched_shap_agrees_with_shap(sentiment, caplog):
    model = pipeline("text-classification", sentiment.model, tokenizer=sentiment.tokenizer, top_k=None)
    theirs = shap.Explainer(model)(["not bad at all", "so dull"])
    with gpushap.patch_shap():
        ours = shap.Explainer(model)(["not bad at all", "so dull"])
    assert "leaves" not in caplog.text and list(ours.output_names) == list(theirs.output_names)
    for own, other in zip(ours.values, theirs.values, strict=True):
        assert_close(own, other, 1e-4)


def test_hiding_the_leading_regions_of_an_image_costs_most(resnet, flower):
    e = gpushap.explain(resnet, flower, gpushap.maskers.Image(0), nsamples=120, ranked_outputs=1)
    values, output = e.values[0, ..., 0].sum(axis=0), e.diagnostics["output_index"][0, 0]
    low, high = np.quantile(values, [0.25, 0.75])
    with torch.no_grad():
        whole, without_most, without_least = (
            resnet(flower * torch.tensor(kept))[0, output].item() for kept in (1, values < high, values > low)
        )
    assert e.base_values[0, 0] + values.sum() == pytest.approx(whole, abs=1e-3)
    assert without_most < without_least - 1


def test_expected_gradients_of_an_image_add_up_within_their_errors(resnet, flower):
    e = gpushap.GradientExplainer(resnet, 0 * flower)(flower, 100, ranked_outputs=1, check_additivity=True)
    assert e.shape == (1, 3, 128, 128, 1)
    assert abs(e.diagnostics["additivity_gap"].item()) < 0.2 * e.values.sum()
