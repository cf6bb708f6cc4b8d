"""Owen values of tokens."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import gpushap
from gpushap import InputError, ModelError, PartitionExplainer, maskers
from tests.oracles import all_coalitions, assert_close, owen_values

TEXTS = ["not very good. Really bad, though", "", "  good <b>good</b>\n", "naïve 好 bad"]


def score(texts):
    return np.array(
        [t.count("good") * (-1 if "not" in t else 1) - ("bad" in t) * (1 + ("Really" in t)) for t in texts]
    )


def moods(texts):
    return pd.DataFrame({"up": score(texts), "down": -2.0 * score(texts)})


def test_tokens_play_within_their_clauses_and_sentences():
    def model(texts):
        return score(texts) * np.array([1 + ("very" in t and "though" in t) for t in texts])

    words, form = ["not", "very", "good", "Really", "bad", "though"], "{} {} {}. {} {}, {}"
    worth = model([form.format(*np.where(present, words, "_")) for present in all_coalitions(6)])
    e = PartitionExplainer(model, maskers.Text(mask_token="_", collapse_mask_token=False))(TEXTS[0])
    assert e.feature_names == words
    assert_close(e.values, owen_values(worth[None], ((0, (1, 2)), ((3, 4), 5)))[0])


@pytest.mark.parametrize("masker", [maskers.Text(), maskers.Text(r"\s+", ""), str.split])
def test_values_add_up_and_pieces_join_up(masker):
    e = gpushap.explain(moods, TEXTS, masker, check_additivity=True)
    assert e.shape == (4, None, 2) and e.output_names == ["up", "down"]
    assert ["".join(pieces) for pieces in e.data] == TEXTS
    assert_close(np.array([v.sum(axis=0) for v in e.values]) + e.base_values, moods(TEXTS))


def test_a_run_of_hidden_tokens_collapses():
    seen = set()
    PartitionExplainer(lambda texts: seen.update(texts) or score(texts), maskers.Text())("a b c!")
    assert seen == {"...!", "a b c!", "a ...!", "... b c!", "a b ...!", "a ... c!", "... b ...!", "... c!"}


def test_a_linear_pipeline_gives_each_word_its_coefficient():
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["good fun", "bad dull"], [1, 0])
    weights = dict(zip(pipeline[0].get_feature_names_out(), pipeline[1].coef_[0], strict=True))
    e = gpushap.explain(pipeline, pd.Series(["good but dull dull"]), tokenizer=str.split)
    assert_close(e.values[0], [weights["good"], 0, weights["dull"], weights["dull"]])
    assert_close(e.sum(0).values, [weights["good"], 0, 2 * weights["dull"]])
    assert e.mean(0).feature_names == ["good", "but", "dull"] and e[0].scale == "log-odds"


def test_texts_share_calls_and_do_not_depend_on_each_other():
    texts, calls = [f"not {'very ' * n}good, {n} bad" for n in range(12)], []
    explainer = PartitionExplainer(lambda texts: calls.append(len(texts)) or score(texts), maskers.Text())
    together, count = explainer(texts, max_evals=30), len(calls)
    for text, values in zip(texts, together.values, strict=True):
        np.testing.assert_array_equal(explainer(text, max_evals=30).values, values)
    assert count < (len(calls) - count) / 2
    calls.clear()
    explainer(texts, batch_size=3)
    assert max(calls) == 3


def test_indexing_ranking_and_frames():
    explainer = gpushap.Explainer(moods, maskers.Text())
    e = explainer(TEXTS)
    assert_close(e[:, :, "down"].values[0], -2 * e[0, :, "up"].values)
    assert len(e[1:]) == 3 and e[2].row_numbers.tolist() == [2]
    frame = e[2:3].to_frame()
    assert frame.query("output == 'up'")[["token", "attribution"]].values.tolist() == [
        ["good", 1],
        ["b", 0],
        ["good", 1],
        ["b", 0],
    ]
    top = explainer(TEXTS, ranked_outputs=1)
    assert top.output_names == ["rank 1"] and [text.output_names for text in top][::2] == [["down"], ["up"]]
    assert len(explainer([])) == 0


def test_a_failure_names_its_text():
    def model(texts):
        return np.array([np.nan if text == "... bad" else 0.0 for text in texts])

    with pytest.raises(ModelError, match=r"row 12 .* NaN"):
        PartitionExplainer(model, maskers.Text())(["fine", "so so", "too bad"], first_row=10)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: gpushap.explain(score, ["a", None], str.split), "row 1 .* not a text"),
        (lambda: gpushap.explain(score, pd.DataFrame({"a": ["b"]}), str.split), "one column"),
        (lambda: gpushap.explain(score, ["A b"], lambda text: text.lower().split()), "cannot be found"),
        (lambda: gpushap.explain(score, ["a"]), "maskers.Text"),
        (lambda: gpushap.explain(score, ["a"], str.split, feature_names=["a"]), "leave feature_names out"),
        (lambda: maskers.Text("("), "regular expression"),
    ],
)
def test_refusals(attempt, words):
    with pytest.raises(InputError, match=words):
        attempt()


def test_a_model_is_not_said_to_run_on_a_gpu(cuda):
    with pytest.raises(InputError, match="runs where the model is"):
        gpushap.explain(score, ["a"], str.split, device=cuda)
