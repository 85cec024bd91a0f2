import jax
import numpy as np
import pytest

from tlrr_jax.data_prep import generated
from tlrr_jax.models import building, inputs
from tlrr_jax.models.contract import Batch, Queries
from tlrr_jax.models.weights import weights_of, with_weights
from tlrr_jax.records import FeatureDescription

FEATURES = FeatureDescription(5, "none", 1.0)
VOCABULARY = ("a", "door", "opens", "person", "the")


class Case:
    """A small model with random weights, which `weights` holds in float64 for the references."""

    def __init__(self, name, **keys):
        settings = building.settings_from({"name": name, "sentence_encoder": "generated", **keys})
        self.model = building.new_model(
            name, settings, FEATURES, VOCABULARY, lambda _: generated.WIDTH, seed=None
        )
        self.random = np.random.default_rng(0)
        self.weights = {
            name: self.random.normal(0, 0.4, array.shape) + 2 * name.endswith("/var")
            for name, array in weights_of(self.model).items()
        }

    def rows(self, count):
        return self.random.normal(size=(count, FEATURES.width)).astype(np.float32)

    def batch(self, examples, sources=None):
        """From (rows, duration, sentence, span in seconds)."""
        rows, durations, sentences, spans = zip(*examples, strict=True)
        video = inputs.stack(list(map(self.model.prepare_video, rows, durations)))
        text = self.model.prepare_text(sentences, lambda _, texts: generated.embed(texts))
        durations, count = np.array(durations, np.float32), len(examples)
        sources = np.array(sources or range(count))
        queries = Queries(text, durations, sources, np.zeros(count, bool))
        return Batch(video, queries, (np.array(spans) / durations[:, None])[:, None])

    def jit(self, function, *arguments):
        """`function(model, *arguments)`, compiled as one program."""
        compiled = jax.jit(
            lambda weights, *rest: function(with_weights(self.model, weights), *rest)
        )
        return jax.device_get(compiled(self.weights, *arguments))

    def loss_and_candidates(self, batch):
        def both(model, batch):
            found = model.predict(model.encode_video(batch.video), batch.queries, None)
            return model.loss(batch, None, jax.random.key(0)), found

        return self.jit(both, batch)

    # The specification's building blocks, in NumPy.

    def linear(self, name, values):
        return values @ self.weights[f"{name}/kernel"] + self.weights.get(f"{name}/bias", 0)

    def standardize(self, rows):
        return (rows - self.weights["standardizer/centre"]) * self.weights["standardizer/gain"]

    def embed(self, words):
        table = self.weights["words/table"]
        known = dict(zip(VOCABULARY, table, strict=True))
        return np.array([known.get(word, 0 * table[0]) for word in words])

    def conv(self, name, steps, stride=1):
        """Of one video. At stride 2 the one zero goes on the right."""
        kernel = self.weights[f"{name}/kernel"]
        before = len(kernel) // 2 if stride == 1 else 0
        outputs = np.zeros((len(steps) // stride, kernel.shape[2]))
        for position, tap in np.ndindex(len(outputs), len(kernel)):
            if 0 <= (time := position * stride + tap - before) < len(steps):
                outputs[position] += steps[time] @ kernel[tap]
        return outputs + self.weights.get(f"{name}/bias", 0)

    def batch_norm(self, name, steps, epsilon, training):
        mean, variance = self.weights[f"{name}/mean"], self.weights[f"{name}/var"]
        if training:
            mean, variance = np.mean(steps, axis=(0, 1)), np.var(steps, axis=(0, 1))
        normal = (steps - mean) / np.sqrt(variance + epsilon)
        return normal * self.weights[f"{name}/scale"] + self.weights[f"{name}/bias"]

    @staticmethod
    def huber(error):
        return error**2 / 2 if abs(error) < 1 else abs(error) - 0.5

    @staticmethod
    def iou(first, second):
        overlap = min(first[1], second[1]) - max(first[0], second[0])
        return max(overlap, 0) / (max(first[1], second[1]) - min(first[0], second[0]))


@pytest.fixture(scope="session")
def case():
    return Case
