"""The one way to answer: scan a video, let the model read it, merge, and judge what was found.

Evaluation, `locate` and Python all come through here.
"""

import functools
import math
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from tlrr_jax.encoders import background
from tlrr_jax.inference import events, merging, presence, scan, windows
from tlrr_jax.inference.answers import Video
from tlrr_jax.inference.footage import Footage
from tlrr_jax.inference.library.shortlist import Shortlister
from tlrr_jax.inference.predictor import Predictor, Readings
from tlrr_jax.inference.scan import Matches, Stretch
from tlrr_jax.inference.sentences import Sentences
from tlrr_jax.limits import RANKS
from tlrr_jax.models import inputs, zero_shot
from tlrr_jax.models.contract import Candidates, HostArrays
from tlrr_jax.run.calibration import Scaling, sigmoid
from tlrr_jax.run.rejections import Rejections
from tlrr_jax.run.stretches import Scale
from tlrr_jax.run.trained import Run

# The only two batch sizes ever compiled: for up to `_FEW` stretches, and for more.
_SMALL_BATCH, _LARGE_BATCH, _FEW = 2, 32, 12
_UNTRAINED_WHOLE_SECONDS, _UNTRAINED_STRETCH_ROWS = 180.0, 64
# The prior odds that a window holds the event. At 1, all likely windows would get a weight near 1.
_WINDOW_ODDS = 0.1


class Prepared:
    """What is worked out once for a video."""

    def __init__(self, video: Video, run: Run, of_background: presence.Background | None) -> None:
        self.id = video.id
        settings = run.model.settings
        rows = video.rows if settings.use_video else inputs.shown_rows(settings, video.rows)
        self.footage = Footage(rows, video.duration)
        self.judge = presence.Judge(self.footage, of_background) if of_background else None
        self.recording = video.recording or ""  # Empty if the run holds no labels of it.
        if not video.recording and run.supports.queries:
            self.recording = (
                run.supports.recordings.find(video.id, video.content, video.duration) or ""
            )


class Question(NamedTuple):
    """One sentence, asked of one video."""

    video: Prepared
    sentence: int
    row: int  # The sentence's row in the arrays of `Sentences`, for this video.
    evidence: presence.Evidence | None  # How well the video matches this one sentence.


class Reading(NamedTuple):
    """What the model made of a question: a row of candidates for each stretch."""

    stretches: list[Stretch]
    candidates: Candidates
    plain: list[events.Event]

    @property
    def model_logit(self) -> float | None:
        """The model's own presence, over all that it read."""
        if self.candidates.presence is None:
            return None
        weights = [stretch.weight * (not stretch.is_spare) for stretch in self.stretches]
        return float(np.average(self.candidates.presence, weights=weights))


class Search:
    """Keeps a video's sentence-free work for as long as its caller keeps the video.

    Args:
        window: the seconds that the model reads at a time. Unset: as suits the run and the event.
        predictor: one on the run's own mesh, in place of a single device.
    """

    def __init__(
        self, run: Run, window: float | None = None, predictor: Predictor | None = None
    ) -> None:
        self.run, self.window = run, window
        self._predictors = (
            dict.fromkeys((_SMALL_BATCH, _LARGE_BATCH), predictor) if predictor else {}
        )
        self.shortlister = Shortlister()
        self._prepared: weakref.WeakKeyDictionary[Video, Prepared] = weakref.WeakKeyDictionary()

    def sentences(self, words: Sequence[str]) -> Sentences:
        model, embed = self.run.model, self.run.embed
        text = inputs.prepare_text(model, words, embed)
        sentences = Sentences(words, text, {}, None, np.zeros(len(words)), Rejections(), {}, {})
        if model.text_space and self.background:
            shown = inputs.shown_sentences(model.settings, words)
            vectors = embed(model.text_space, shown)
            sentences = sentences._replace(
                directions=zero_shot.text_directions(model.text_space, shown, embed),
                specific=self.background.specific(vectors),
                unusualness=self.background.unusualness(vectors),
            )
        return sentences.rejecting(self.run.rejections)

    def questions(
        self, video: Video, sentences: Sentences, numbers: Sequence[int]
    ) -> list[Question]:
        """These of the sentences, asked of the video. It is cheap: no model runs."""
        if video not in self._prepared:
            self._prepared[video] = Prepared(video, self.run, self.background)
        prepared = self._prepared[video]
        rows = [sentences.row(number, prepared.recording) for number in numbers]
        evidence: Sequence[presence.Evidence | None] = [None] * len(rows)
        if rows and prepared.judge and sentences.specific is not None:
            evidence = prepared.judge(sentences.specific[rows])
        return [Question(prepared, *of) for of in zip(numbers, rows, evidence, strict=True)]

    def read(
        self, questions: Sequence[Question], sentences: Sentences, top: int, *, novel: bool = False
    ) -> list[Reading]:
        """Runs the model on the stretches that `top` answers need, all questions together."""
        plans = self._plan(questions, sentences, top, novel)
        flat = [
            (q, s) for q, (stretches, _) in zip(questions, plans, strict=True) for s in stretches
        ]

        def load(keys: Sequence[tuple[Footage, int, int]]) -> HostArrays:
            prepare = self.run.model.prepare_video
            return inputs.stack(
                [prepare(f.raw_rows[a:b], (b - a) / len(f) * f.duration) for f, a, b in keys]
            )

        readings = self._readings(flat, sentences, novel)
        batches, parts = zip(*self._predictor(len(flat)).read(readings, load), strict=True)
        order = np.argsort(np.concatenate(batches))
        candidates = jax.tree.map(lambda *arrays: np.concatenate(arrays)[order], *parts)
        stops = np.cumsum([len(stretches) for stretches, _ in plans]).tolist()
        results = []
        for question, (stretches, plain), stop in zip(questions, plans, stops, strict=True):
            rows = slice(stop - len(stretches), stop)
            part = Candidates._make(None if array is None else array[rows] for array in candidates)
            if sentences.rejections.queries:
                words, footage = sentences.words[question.sentence], question.video.footage
                bounds = np.array([stretch[:2] for stretch in stretches])
                part = sentences.rejections.discount(words, footage.rows, bounds, part)
            results.append(Reading(stretches, self._comparable(question, part), plain))
        return results

    def locate(
        self, question: Question, reading: Reading, top: int, *, every: bool = False
    ) -> list[merging.Located]:
        footage, nms = question.video.footage, self.run.model.settings.nms
        if self.run.model.scans:
            return merging.merge_stretches(
                footage, *reading, nms, top, is_trained=self.run.model.needs_labels
            )
        return merging.merge_windows(footage, *reading[:2], nms, top, every=every)

    def matches(
        self, questions: Sequence[Question], sentences: Sentences, *, novel: bool = False
    ) -> Iterator[Matches]:
        """Each question's scan, along the model's lead or else along the sentence."""
        wholes = [(q, Stretch(0, len(q.video.footage), 1)) for q in questions]
        leads = None
        if self.run.model.uses_supports and questions:
            leads = self._predictor(len(wholes)).leads(self._readings(wholes, sentences, novel))
        for k, question in enumerate(questions):
            yield self._matches(question, sentences, None if leads is None else leads[k])

    @functools.cached_property
    def background(self) -> presence.Background | None:
        space = self.run.model.text_space
        return presence.Background(background.vectors(space, self.run.embed)) if space else None

    def _scale(self, rate: float) -> Scale:
        data = self.run.data
        if self.window:
            return Scale(self.window, self.window, self.window)
        if data.scale:
            return data.scale
        if self.run.model.needs_labels and data.video_seconds:  # A run of format 1 or 2.
            return Scale(2 * data.video_seconds, data.video_seconds)
        return Scale(_UNTRAINED_WHOLE_SECONDS, _UNTRAINED_STRETCH_ROWS / min(rate, 1))

    def _plan(
        self, questions: Sequence[Question], sentences: Sentences, top: int, novel: bool
    ) -> list[tuple[list[Stretch], list[events.Event]]]:
        """For each question, the stretches to read, and the events that are plain unread."""
        if not self.run.model.scans:
            rows = (self._windows(question.video.footage).rows.tolist() for question in questions)
            return [([Stretch(first, stop, 1) for first, stop in bounds], []) for bounds in rows]

        def is_long(footage: Footage) -> bool:
            return footage.duration > self._scale(footage.rate).whole

        scans = self.matches(
            [q for q in questions if is_long(q.video.footage)], sentences, novel=novel
        )
        plans = []
        for question in questions:
            footage, stretches = (
                question.video.footage,
                [Stretch(0, len(question.video.footage), 1)],
            )
            if is_long(footage):
                places = top if top > RANKS else scan.PLACES
                stretches = scan.choose_stretches(
                    footage, next(scans), self._scale(footage.rate), places
                )
            plain = (
                events.plain_events(footage, self._matches(question, sentences))
                if sentences.directions
                else []
            )
            plans.append((stretches, plain))
        return plans

    def _matches(
        self, question: Question, sentences: Sentences, lead: np.ndarray | None = None
    ) -> Matches:
        footage, level = question.video.footage, None
        words = sentences.words[question.sentence]
        along = functools.partial(sentences.rejections.match, words, footage.rows)
        # What a user's own examples show outranks what the run expects.
        match = None if lead is None or question.row in sentences.seconds else along(lead)
        if match is not None:
            match /= match.std() + 1e-9
        if sentences.directions:
            names, unit = ("sentence", "specific"), footage.rows.shape[1] ** 0.5
            text, level = (unit * along(sentences.directions[n][question.row]) for n in names)
            match = text if match is None else match * text.std()
        assert match is not None, "A model that scans needs a text_space or a lead."
        return Matches(match, level, self._scale(footage.rate).longest * footage.rate)

    def _windows(self, footage: Footage) -> windows.Windows:
        if footage.windows is None:
            seconds = self.window or self.run.data.video_seconds or math.inf
            footage.windows = windows.plan(footage.raw_rows, footage.duration, seconds)
        return footage.windows

    def _readings(
        self, pairs: Sequence[tuple[Question, Stretch]], sentences: Sentences, novel: bool
    ) -> Readings:
        keys = [(question.video.footage, *stretch[:2]) for question, stretch in pairs]
        numbers = [question.row for question, _ in pairs]
        return Readings(
            keys,
            {name: array[numbers] for name, array in sentences.text.items()},
            np.array(
                [(stop - first) / len(footage) * footage.duration for footage, first, stop in keys]
            ),
            [question.video.recording for question, _ in pairs],
            np.array(
                [
                    [end in (0, len(footage)) or end in footage.cuts for end in ends]
                    for footage, *ends in keys
                ]
            ),
            novel,
        )

    def _predictor(self, stretches: int) -> Predictor:
        size = _SMALL_BATCH if stretches <= _FEW else _LARGE_BATCH
        if size not in self._predictors:
            self._predictors[size] = Predictor(self.run, size)
        return self._predictors[size]

    def _comparable(self, question: Question, candidates: Candidates) -> Candidates:
        """Weighs the scores of sliding windows by how far each can be trusted to hold the event."""
        if self.run.model.scans:
            return candidates
        weights = self._windows(question.video.footage).trust(np.asarray(candidates.spans))
        if candidates.presence is not None:
            logits = (self.run.calibration.presence or Scaling())(
                np.asarray(candidates.presence, float)
            )
            weights *= sigmoid(logits + math.log(_WINDOW_ODDS))[:, None] + 1e-12
        scores = np.asarray(candidates.scores)
        return candidates._replace(scores=scores * np.where(scores < 0, 2 - weights, weights))
