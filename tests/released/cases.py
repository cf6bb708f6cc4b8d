"""What a release stores, for later ones to open. It uses the public API alone.

With that release first on the path, `python tests/released/cases.py FOLDER` writes it all.
"""

import contextlib
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import gpushap
from gpushap.integrations.sklearn import ShapTransformer

X = pd.DataFrame(np.sin(np.arange(120.0) ** 2).reshape(40, 3).round(3), columns=["a", "b", "c"])
Y = X.a * X.b + (X.c > 0)
ROWS, BACKGROUND = X[:2][["c", "a", "b"]], X[-5:][["b", "c", "a"]]
TREE = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, Y)
PIPELINE = make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=3, random_state=0)).fit(X, Y)
JOBS = {"tree": (TREE, {"top_k": 1}), "pipeline": (PIPELINE, {"interactions": True})}


def explainers():
    weighted, cpu = gpushap.Background(BACKGROUND, [1, 2, 3, 4, 5]), {"device": "cpu"}
    return {
        "tree": gpushap.TreeExplainer(TREE, feature_names=list("ABC"), groups=[["A", "C"]], **cpu),
        "background": gpushap.TreeExplainer(TREE, weighted, **cpu),
        "pipeline": ShapTransformer(PIPELINE, background=BACKGROUND, **cpu).fit(X, Y).explainer_,
        "linear": gpushap.LinearExplainer(([1.0, 2.0, 3.0], 4.0), X[-5:], list("ABC"), **cpu),
        "exact": gpushap.ExactExplainer(TREE, BACKGROUND, groups={"g": ["a", "b"]}, **cpu),
        "called": gpushap.KernelExplainer(PIPELINE, BACKGROUND, **cpu),
        "sampling": gpushap.SamplingExplainer(TREE, BACKGROUND, nsamples=40, **cpu),
        "lime": gpushap.LimeExplainer(TREE, X, nsamples=100, **cpu),
        "break-down": gpushap.BreakDownExplainer(TREE, BACKGROUND, **cpu),
    }


def analyses():
    """Each result, with the attribute that holds its numbers."""
    return {
        "dependence": (gpushap.partial_dependence(TREE, X, "a"), "average"),
        "ale": (gpushap.ale(TREE, X, "a", 4), "effect"),
        "h": (gpushap.h_statistic(TREE, X), "overall"),
        "shuffled": (gpushap.permutation_importance(TREE, X, Y), "importance"),
        "surrogate": (gpushap.surrogate_tree(TREE, X, min_rows=2), "values"),
        "relations": (gpushap.feature_relations(TREE, X), "synergy"),
        "clusters": (gpushap.cluster(gpushap.explain(TREE, X), 2), "labels"),
        "anchor": (gpushap.AnchorExplainer(lambda rows: rows.a > 0, X)(X.iloc[1]), "precision"),
        "summary": (gpushap.kmeans(X, 2), "weights"),
    }


def run_job(name):
    """In the current folder."""
    model, options = JOBS[name]
    return gpushap.explain_file(model, "rows.csv", name, device="cpu", part_rows=4, progress=False, **options)


def record():
    made = explainers()
    results = {name: explainer(ROWS) for name, explainer in made.items()}
    found = {
        name: (result, field, np.array(getattr(result, field)))
        for name, (result, field) in analyses().items()
    }
    Path("objects.pickle").write_bytes(pickle.dumps((made, results, found)))
    X[:7].to_csv("rows.csv", index=False)
    for name in JOBS:
        run_job(name)
        for file in [*Path(name).rglob("part-00000001.*"), *Path(name).glob("_lock")]:
            file.unlink()
        manifest = Path(name, "_manifest.json")
        manifest.write_text(
            json.dumps(json.loads(manifest.read_text()) | {"complete": False, "rows": None}, indent=1)
        )


if __name__ == "__main__":
    with contextlib.chdir(sys.argv[1]):
        record()
