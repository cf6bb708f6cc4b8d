"""Owen values of regions, and inputs of any shape in the coalition explainers."""

import numpy as np
import pytest

import gpushap
from gpushap import InputError, PartitionExplainer, maskers
from gpushap.runtime.arrays import on_host
from gpushap_kernels.cuda import runtime
from tests.oracles import all_coalitions, assert_close, marginal_worth, owen_values, shapley_values

RNG = np.random.default_rng(0)
IMAGES, WEIGHTS = RNG.random((3, 2, 4, 3)), RNG.normal(size=(24, 4))


def network(images):
    return np.tanh(on_host(images).reshape(len(images), -1) @ WEIGHTS) ** 2


def by_pixel(fill):
    """The grid halves the longer side, and the first of equal ones."""
    masks = all_coalitions(8).reshape(-1, 2, 4, 1)
    worth = np.array([network(np.where(masks, image, fill)) for image in IMAGES])
    return owen_values(worth, (((0, 1), (4, 5)), ((2, 3), (6, 7)))).reshape(3, 2, 4, 4)


@pytest.mark.parametrize("fill", [0.5, [0.1, 0.2, 0.3], IMAGES[0] / 2])
def test_a_grid_gives_the_owen_values_of_pixels(fill):
    e = gpushap.explain(network, IMAGES, maskers.Image(fill, segments="grid", channel_axis=-1))
    assert e.shape == (3, 2, 4, 3, 4)
    assert_close(e.values.sum(axis=3), by_pixel(np.array(fill)))
    np.testing.assert_array_equal(e.data, IMAGES)


def test_channels_may_come_first_and_images_may_be_on_a_gpu(device):
    images = IMAGES.transpose(0, 3, 1, 2)
    masker = maskers.Image([0.1, 0.2, 0.3], segments="grid", channel_axis=0)
    given = runtime.to_device(np.ascontiguousarray(images)) if device == "cuda" else images
    e = PartitionExplainer(lambda x: network(x.transpose(0, 2, 3, 1)), masker, device=device)(given)
    assert_close(e.values.sum(axis=1), by_pixel(np.array([0.1, 0.2, 0.3])))
    assert e.device == device


def test_a_blur_is_the_mean_of_a_box():
    image, seen = RNG.random((6, 8)), []
    PartitionExplainer(lambda x: seen.append(x[0]) or x.sum((1, 2)), maskers.Image("blur(5, 3)"))(
        image, nsamples=2
    )
    assert seen[0][2, 3] == pytest.approx(image[1:4, 1:6].mean())


def test_regions_follow_an_edge_that_a_grid_cuts():
    y, x = np.indices((64, 64))
    shape = x + y < 50
    image = np.where(shape[..., None], [250, 20, 20], [20, 20, 250]).astype(np.uint8)

    def share(segments):
        masker = maskers.Image(0, segments=segments)
        values = PartitionExplainer(lambda x: (x[..., 0] > 99).sum((1, 2)), masker)(image, nsamples=4).values
        return values[shape].sum() / values.sum()

    assert share("auto") > 0.95 > 0.6 > share("grid")


def test_given_segments_are_never_parted():
    segments = np.array([[7, 7, 3, 3], [7, 7, 3, 3]])
    masks = all_coalitions(2)[:, (segments == 7).astype(int), None]
    expected = shapley_values(np.array([network(image * masks) for image in IMAGES]))
    e = gpushap.explain(network, IMAGES, maskers.Image(0, segments=segments, channel_axis=-1))
    assert_close(e.values[:, 0, [2, 0], 0] * 12, expected)
    assert_close(PartitionExplainer(network, gpushap.Superpixels(segments, 0))(IMAGES).values, expected)


def test_the_top_outputs_are_named_for_each_image():
    masker = maskers.Image(0.5, segments="grid", channel_axis=-1)
    e = gpushap.explain(network, IMAGES, masker, ranked_outputs=2, output_names=list("wxyz"))
    order = np.argsort(-network(IMAGES))[:, :2]
    assert [e[row].output_names for row in range(3)] == np.array(list("wxyz"))[order].tolist()
    assert_close(
        e[..., 1].values.sum(axis=3), np.take_along_axis(by_pixel(0.5), order[:, None, None], 3)[..., 1]
    )


@pytest.mark.parametrize("method", ["auto", "exact", "kernel"])
def test_inputs_of_any_shape_and_several_inputs(method, device):
    def model(grid, codes):
        assert grid.shape[1:] == (2, 2) and codes.dtype.kind == "i"
        return np.linalg.det(grid) * codes + grid[:, 0, 1]

    grids, codes = RNG.normal(size=(8, 2, 2)), RNG.integers(5, size=8)
    flat = np.column_stack([grids.reshape(8, 4), codes])
    worth = marginal_worth(
        lambda X: model(X[:, :4].reshape(-1, 2, 2), X[:, 4].astype(int)), flat[:3], flat[3:]
    )
    e = gpushap.explain(model, [grids[:3], codes[:3]], [grids[3:], codes[3:]], method, device)
    assert e.shape == [(3, 2, 2), (3,)] and e.flat.feature_names[::4] == ["x0[0, 0]", "x1"]
    assert_close(np.column_stack([e.values[0].reshape(3, 4), e.values[1]]), shapley_values(worth))
    assert e[0].values[0].shape == (2, 2)
    assert_close(gpushap.importance(e).values, -np.sort(-np.abs(shapley_values(worth)).mean(axis=0)))


@pytest.mark.parametrize("method", ["permutation", "sampling", "partition"])
def test_the_other_methods_take_shapes_too(method):
    background = RNG.random((1, 2, 4, 3))
    e = gpushap.explain(lambda x: x.reshape(-1, 24) @ WEIGHTS[:, 0], IMAGES, background, method)
    if method == "partition":
        assert_close(e.values.sum((1, 2, 3)), (IMAGES - background).reshape(3, 24) @ WEIGHTS[:, 0])
    else:
        assert_close(e.values, (IMAGES - background) * WEIGHTS[:, 0].reshape(2, 4, 3))


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: maskers.Image("inpaint_telea"), "mask_value must be"),
        (lambda: gpushap.explain(network, IMAGES, maskers.Image(0, (4, 4, 3))), r"shape \(4, 4, 3\)"),
        (lambda: gpushap.explain(network, IMAGES, maskers.Image(np.zeros(5))), "one for each channel"),
        (lambda: gpushap.explain(network, IMAGES.astype(np.uint8), maskers.Image(0.5)), "cannot hold"),
        (lambda: gpushap.explain(network, np.zeros((3, 8, 8)), maskers.Image()), "give the masker a shape"),
        (lambda: gpushap.explain(network, IMAGES[:0], maskers.Image()), "no image"),
        (lambda: gpushap.explain(network, IMAGES[:, :1], IMAGES), r"must have the shape \(rows, 2, 4, 3\)"),
    ],
)
def test_refusals(attempt, words):
    with pytest.raises(InputError, match=words):
        attempt()
