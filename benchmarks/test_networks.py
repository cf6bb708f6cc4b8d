"""Texts, images and gradients, beside shap and Captum, with as many evaluations."""

import time

import numpy as np
import pytest

import gpushap
from benchmarks import workloads
from benchmarks.test_trees import median_seconds

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu
REVIEWS = [
    "The plot wanders for an hour, but the last act is so moving that I forgave it everything.",
    "Not the disaster that I had feared, and not the triumph that the posters promise either.",
    "A warm, clever little film. The two leads are wonderful together.",
    "I kept looking at my watch. Nothing happens, slowly, to people whom nobody could like.",
    "Beautiful to look at and impossible to follow, it left me cold.",
    "The jokes land, the songs are catchy, and the children in my row never stopped laughing.",
    "What a waste of a fine cast: the script gives them nothing to say.",
    "It should not work at all, yet somehow it does, and brilliantly.",
]


@pytest.fixture
def place(settings):
    return settings.device if torch.cuda.is_available() else "cpu"


def resnet(place):
    import timm

    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval().to(place)


def photographs(size):
    from sklearn.datasets import load_sample_images

    pixels = torch.tensor(np.array(load_sample_images().images)[:, :, 106:533]).permute(0, 3, 1, 2) / 255
    return ((torch.nn.functional.interpolate(pixels, size, mode="area") - 0.45) / 0.225).contiguous()


class Meter:
    """The seconds inside a module's forward pass, and the samples that it was given."""

    def __init__(self, module):
        module.register_forward_pre_hook(self._start)
        module.register_forward_hook(self._stop)

    def _start(self, *_):
        self._started = time.perf_counter()

    def _stop(self, module, inputs, outputs):
        self.samples += len(getattr(outputs, "logits", outputs).cpu())
        self.seconds += time.perf_counter() - self._started

    def run(self, function):
        """Seconds for each sample, and the percentage of them inside."""
        self.seconds, self.samples, started = 0, 0, time.perf_counter()
        function()
        seconds = time.perf_counter() - started
        return seconds / self.samples, 100 * self.seconds / seconds


def compare(name, meter, ours, theirs, record):
    (own, inside), (other, their_inside) = meter.run(ours), meter.run(theirs)
    record.figure(f"Owen values, {name}", 1 / own, "samples/s")
    record.figure(f"Time inside the network, {name}", inside, "%", at_least=90)
    record.figure(f"shap's time inside the network, {name}", their_inside, "%")
    record.figure(f"Owen values against shap, {name}", other / own, "×", at_least=1)


def test_texts(place, smoke, record):
    import shap
    from transformers import pipeline

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model, texts = (
        pipeline("text-classification", name, top_k=None, device=place),
        REVIEWS[: 1 if smoke else 8],
    )
    ours, theirs = gpushap.PartitionExplainer(model), shap.Explainer(model)
    ours("warm up"), theirs(["warm up"])
    budget = {"max_evals": 10 if smoke else 100, "silent": True}
    compare(
        "DistilBERT",
        Meter(model.model),
        lambda: ours(texts, **budget),
        lambda: theirs(texts, **budget),
        record,
    )


def test_images(place, smoke, record):
    import shap

    network, images = (
        resnet(place),
        photographs(32 if smoke else 224).permute(0, 2, 3, 1).contiguous().numpy(),
    )

    def model(batch):
        with torch.no_grad():
            return network(torch.as_tensor(batch, device=place).permute(0, 3, 1, 2)).cpu().numpy()

    ours, theirs = (
        library.PartitionExplainer(model, library.maskers.Image("blur(64,64)", images[0].shape))
        for library in (gpushap, shap)
    )
    options = {"outputs": shap.Explanation.argsort.flip[:3], "silent": True}
    ours(images[:1], max_evals=4, **options), theirs(images[:1], max_evals=4, **options)
    options["max_evals"] = 10 if smoke else 300
    compare(
        "ResNet-18",
        Meter(network),
        lambda: ours(images, **options),
        lambda: theirs(images, **options),
        record,
    )


@pytest.mark.parametrize("name", ["MLP", "ResNet-18"])
def test_expected_gradients(name, place, smoke, record):
    import shap
    from captum.attr import GradientShap

    torch.manual_seed(0)
    if name == "MLP":
        X = torch.tensor(workloads.mlp_model()[1][:1100], dtype=torch.float32, device=place)
        layers = [torch.nn.Linear(X.shape[1], 64), torch.nn.ReLU(), torch.nn.Linear(64, 64), torch.nn.ReLU()]
        network, background, rows = (
            torch.nn.Sequential(*layers, torch.nn.Linear(64, 1)).to(place),
            X[:100],
            X[100:],
        )
    else:
        network, rows = resnet(place), photographs(112).to(place)
        background = rows.flip(0, 2)
    rows, count, rounds = (
        rows[: 2 if smoke else None],
        10 if smoke else 200 if name == "MLP" else 50,
        1 if smoke else 3,
    )
    with torch.no_grad():
        top = network(rows).argmax(1)

    def ours():
        return gpushap.GradientExplainer(network, background).shap_values(rows, count, ranked_outputs=1)

    def captum(size):
        for part, target in zip(rows.split(size), top.split(size), strict=True):
            GradientShap(network).attribute(part, background, count, target=target)

    def theirs():
        shap.GradientExplainer(network, background).shap_values(rows[:50], count, ranked_outputs=1)

    ours()
    seconds = median_seconds(ours, rounds)
    # Captum has no batches of its own, so it gets the best of several sizes.
    sizes = (1, 4, 16) if name == "MLP" else (1,)
    best = min(median_seconds(lambda size=size: captum(size), rounds) for size in sizes)
    slower = median_seconds(theirs, rounds) * len(rows) / len(rows[:50])
    record.figure(f"Expected gradients, {name}", len(rows) * count / seconds, "samples/s")
    record.figure(f"Expected gradients against Captum, {name}", best / seconds, "×", at_least=1)
    record.figure(f"Expected gradients against shap, {name}", slower / seconds, "×", at_least=5)
