"""The k-means summary, and superpixels."""

import numpy as np
import pandas as pd
import pytest

import gpushap
from gpushap import InputError, Superpixels
from gpushap_kernels.cuda import runtime
from tests.oracles import all_coalitions, assert_close, shapley_values

SEGMENTS = np.array([[5, 5, 2], [9, 2, 2], [9, 9, 7], [7, 7, 7]])
IMAGES = np.random.default_rng(0).integers(256, size=(2, 4, 3, 3)).astype(np.uint8)


def test_kmeans_finds_clusters_whatever_their_units_and_weighs_them():
    rng = np.random.default_rng(0)
    cluster = np.repeat([0, 1, 2], [50, 30, 20])
    X = (np.array([[0, 0], [1, 0], [0, 1]])[cluster] + rng.normal(size=(100, 2)) / 50) * [1e-9, 1e9]
    summary = gpushap.kmeans(X, 3, round_values=False)
    order = np.argsort(-summary.weights)
    assert summary.weights[order] == pytest.approx([0.5, 0.3, 0.2])
    np.testing.assert_allclose(summary.data[order], [X[cluster == each].mean(axis=0) for each in range(3)])
    assert np.isin(gpushap.kmeans(X, 3).data, X).all()


def test_kmeans_keeps_a_frames_labels_dtypes_and_missing_values():
    frame = pd.DataFrame(
        {"n": [1, 1, 2, 90, 91, 92], "t": list("aabccc"), "x": [np.nan] * 3 + [1, np.nan, 1]}
    )
    summary = gpushap.kmeans(frame, 2)
    pd.testing.assert_frame_equal(
        summary.data.sort_values("n", ignore_index=True),
        frame.iloc[[0, 4]].reset_index(drop=True).assign(x=[np.nan, 1]),
    )
    assert gpushap.explain(lambda X: X["n"], frame, summary).base_values[0] == 46


def test_kmeans_gives_no_more_centres_than_there_are_distinct_rows():
    summary = gpushap.kmeans(gpushap.Background([[1, 2], [1, 2], [3, 4], [5, 6]], [1, 2, 1, 0]), 10)
    assert sorted(zip(summary.data.tolist(), summary.weights, strict=True)) == [
        ([1, 2], 0.75),
        ([3, 4], 0.25),
    ]
    with pytest.raises(InputError, match="k must be"):
        gpushap.kmeans([[1]], 0)


def picture_score(images):
    assert images.dtype == np.uint8
    shades = images / 255
    return shades[:, 0, 0, 0] * shades[:, 1, 1, 1] * shades[:, 3, 0, 2] + shades[:, 1, 0].max(axis=1)


def painted_worth(image, fill):
    worth = []
    for coalition in all_coalitions(4):
        painted = image.copy()
        for label in np.unique(SEGMENTS)[~coalition]:
            where = label == SEGMENTS
            painted[where] = image[where].mean(axis=0).round() if fill == "mean" else fill
        worth.append(picture_score(painted[None])[0])
    return worth


@pytest.mark.parametrize("fill", ["mean", 0, (255, 0, 128)])
@pytest.mark.parametrize("method", ["auto", "kernel", "permutation", "sampling"])
def test_segments_are_the_players_of_an_image(device, fill, method):
    worth = np.array([painted_worth(image, fill) for image in IMAGES])
    result = gpushap.explain(picture_score, IMAGES, Superpixels(SEGMENTS, fill), method, device)
    assert result.feature_names == ["Segment 2", "Segment 5", "Segment 7", "Segment 9"]
    assert_close(result.base_values, worth[:, 0])
    margin = 1e-6 + (0 if result.error_std is None else 4 * result.error_std)
    assert (np.abs(result.values - shapley_values(worth)) <= margin).all()


@pytest.mark.parametrize("fill", ["mean", 3])
def test_channels_may_come_first_or_not_at_all(cuda, fill):
    exact = shapley_values(np.array([painted_worth(IMAGES[0], fill)]))[0]
    first = Superpixels(SEGMENTS, fill, channel_axis=0)
    image = runtime.to_device(IMAGES[0].transpose(2, 0, 1))
    found = gpushap.explain(lambda X: picture_score(X.get().transpose(0, 2, 3, 1)), image, first, device=cuda)
    assert_close(found.values.get(), exact)
    grey, flat = IMAGES[0, :, :, 0].astype(float), Superpixels(SEGMENTS, fill, channel_axis=None)
    expected = grey[0, 0] - (grey[0, :2].mean() if fill == "mean" else fill)
    assert_close(gpushap.explain(lambda X: X[:, 0, 0], grey, flat).values, [0, expected, 0, 0])


def test_a_torch_module_sees_images():
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 1, (4, 3), bias=False), torch.nn.Flatten())
    image = torch.rand(3, 4, 3)
    terms = (module[0].weight[0] * image).sum(axis=0).detach().numpy()
    result = gpushap.explain(module, image, Superpixels(SEGMENTS, 0, channel_axis=0))
    assert_close(result.values, [terms[label == SEGMENTS].sum() for label in (2, 5, 7, 9)])


@pytest.mark.parametrize(
    ("images", "segments", "fill", "cause"),
    [
        (IMAGES, SEGMENTS / 2, 0, "segments must be whole numbers"),
        (IMAGES, SEGMENTS.T, 0, r"must have the shape \(3, 4, channels\)"),
        (IMAGES, SEGMENTS, "blur", "fill must be"),
        (IMAGES, SEGMENTS, (1, 2), "3 channels, but the fill has 2"),
        (IMAGES, SEGMENTS, 0.5, "cannot hold the fill"),
        (IMAGES[:0], SEGMENTS, 0, "no image"),
    ],
)
def test_a_bad_image_or_segment_map_is_refused(images, segments, fill, cause):
    with pytest.raises(InputError, match=cause):
        gpushap.explain(picture_score, images, Superpixels(segments, fill))
