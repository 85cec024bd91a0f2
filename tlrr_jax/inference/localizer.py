"""`Localizer`: encode a video once, then ask it about any number of sentences."""

import dataclasses
import functools
import hashlib
import itertools
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from tlrr_jax.configs.base import Config
from tlrr_jax.data_prep import clipping, recordings
from tlrr_jax.encoders import catalog
from tlrr_jax.encoders.text import Embedder, check_sentences
from tlrr_jax.errors import InputError
from tlrr_jax.inference import asking, occurrences, verdicts
from tlrr_jax.inference.answers import Example, Mark, Moment, ScoreMap, Video, check_request
from tlrr_jax.inference.library.collection import Collection
from tlrr_jax.inference.library.feature_index import FeatureIndex
from tlrr_jax.inference.library.index import Index
from tlrr_jax.inference.library.sources import holds_features
from tlrr_jax.inference.search import Search
from tlrr_jax.inference.speech.listening import Listening
from tlrr_jax.inference.speech.store import Transcriber
from tlrr_jax.models import building
from tlrr_jax.readers import arrays
from tlrr_jax.readers.features import Features
from tlrr_jax.records import FeatureDescription, Query, Rows
from tlrr_jax.run.trained import Run
from tlrr_jax.video import arguments, finding, stills
from tlrr_jax.video.extraction import Extractor

PathLike = str | os.PathLike[str]


class Localizer:
    """Finds the moments that a sentence describes, in videos of any length.

        localizer = Localizer.load("RUN")  # Or Localizer.zero_shot()
        video = localizer.encode("kitchen.mp4")
        moments = localizer.locate(video, "a person opens the fridge", top=5)

    Args:
        run: a trained model.
        fps: the frames a second to encode, all of them. Unset: the rate of the run's features or,
            for `zero_shot`, a row a second from fewer frames.
        window: the seconds of a long video that the model reads at a time. Unset: as suits each
            event or, for the paper's baselines, the median length of their training videos.
    """

    def __init__(self, run: Run, *, fps: float | None = None, window: float | None = None) -> None:
        for name, value in ("fps", fps), ("window", window):
            if value is not None and not value > 0:
                raise InputError(f"{name} must be above 0, not {value}.")
        self._fps, self._transcribe = fps, Transcriber()
        self._search = Search(run, window)

    @classmethod
    def load(cls, run: PathLike, *, fps: float | None = None, window: float | None = None) -> Self:
        return cls(Run.load(run), fps=fps, window=window)

    @classmethod
    def zero_shot(
        cls,
        encoder: str = catalog.DEFAULT_FRAME_ENCODER,
        *,
        fps: float | None = None,
        window: float | None = None,
    ) -> Self:
        """Needs no run. `encoder` names a feature space that has a text side."""
        embed = Embedder()
        features = FeatureDescription(embed.width(encoder), encoder, catalog.DEFAULT_FPS)
        return cls(_untrained(features, embed), fps=fps, window=window)

    @property
    def run(self) -> Run:
        return self._search.run

    @property
    def calibrated(self) -> bool:
        """Whether confidence was fitted to held-out labels in this feature space."""
        return self.run.calibration.confidence is not None

    def encode(
        self,
        video: PathLike | Float[np.ndarray, "rows width"],
        duration: float | None = None,
        *,
        name: str | None = None,
        space: str | None = None,
    ) -> Video:
        """A video file, cached by its content, or feature rows spread evenly over `duration`.

        `name` is the id in answers. A training video of that id or content gives no supports.
        `space` states the rows' feature space, to be checked against the run's.
        A file's subtitles, beside it or inside it, are read as they are now.
        """
        if isinstance(video, str | os.PathLike):
            path = Path(video).expanduser()
            seen, beside = self._file(path, name), finding.subtitles_beside([path]).get(path, ())
            self._transcribe.warn_of(said := self._transcribe(path, seen.duration, beside))
            return dataclasses.replace(seen, transcript=said.transcript)
        rows = arrays.as_rows(np.array(video), name or "The array")
        if duration is None or not 0 < duration < math.inf:
            raise InputError(f"Features need their video's duration in seconds, not {duration}.")
        name = name or f"array-{hashlib.sha256(rows.tobytes()).hexdigest()[:12]}"
        return self._video(name, rows, float(duration), space, None)

    def index(self, *places: PathLike) -> Collection:
        """The videos of some files and folders, or of a feature file, to search as one library.

        What is new is encoded, and the rest comes from the index on disk.
        """
        paths = [Path(place).expanduser() for place in places]
        if len(paths) == 1 and holds_features(str(paths[0])):
            return FeatureIndex(self, Features(paths[0]), fps=self._fps).videos
        index = Index(self.extractor, paths)
        index.update()
        return index.videos

    def example(self, place: PathLike) -> Example:
        """A still, a whole video file, or a stretch of one such as `clip.mp4@0:05-0:09`."""
        path, span = arguments.example(os.fspath(place))
        if stills.is_still(path) and not span:
            return Example(self._video(path.name, self.extractor.still(path), 1, None, path), 0, 1)
        video = self._file(path)
        return Example(video, *span or (0, video.duration)).checked(os.fspath(place))

    def locate(
        self,
        video: Video,
        sentence: str,
        top: int = 5,
        *,
        min_confidence: float = 0.0,
        like: Sequence[Example] = (),
        marks: Sequence[Mark] = (),
        only: str | None = None,
    ) -> list[Moment]:
        """The best moments, best first. `min_confidence`, `only` or a phrase may leave none."""
        return self.locate_all(
            [video],
            [sentence],
            top,
            min_confidence=min_confidence,
            like=like,
            marks=marks,
            only=only,
        )[0]

    def locate_all(
        self,
        videos: Iterable[Video],
        sentences: Sequence[str],
        top: int = 5,
        *,
        min_confidence: float = 0.0,
        per_video: bool = False,
        like: Sequence[Example] = (),
        marks: Sequence[Mark] = (),
        only: str | None = None,
    ) -> list[list[Moment]]:
        """For each sentence, the best `top` moments of all the videos, or of each one.

        Args:
            like: what the event looks like. With it, a lone sentence may be empty.
            marks: moments judged right or wrong. The right ones come first, beside the `top`.
            only: "seen" to search the pictures alone, or "said" for the subtitles alone.
        """
        check_request(sentences, top, min_confidence, has_examples=bool(like))
        how: dict[str, Any] = {"top": top, "min_confidence": min_confidence, "per_video": per_video}
        return self._listening(videos, sentences, marks, only).best(
            lambda *asked: asking.best_moments(self._asked(like, *asked), **how), **how
        )

    def find_all(
        self,
        videos: Video | Iterable[Video],
        sentence: str,
        *,
        min_confidence: float | None = None,
        join: float = 0.0,
        like: Sequence[Example] = (),
        marks: Sequence[Mark] = (),
        only: str | None = None,
    ) -> list[Moment]:
        """Every occurrence of the event, by video and then by time. None overlaps its own kind.

        Args:
            min_confidence: keep every event that reaches it. Unset: those that are found.
            join: merge events that are at most this many seconds apart.
        """
        return self.find_all_of(
            videos,
            [sentence],
            min_confidence=min_confidence,
            join=join,
            like=like,
            marks=marks,
            only=only,
        )[0]

    def find_all_of(
        self,
        videos: Video | Iterable[Video],
        sentences: Sequence[str],
        *,
        min_confidence: float | None = None,
        join: float = 0.0,
        like: Sequence[Example] = (),
        marks: Sequence[Mark] = (),
        only: str | None = None,
    ) -> list[list[Moment]]:
        """`find_all` for each sentence, in one pass over the videos."""
        check_request(sentences, 1, min_confidence or 0, has_examples=bool(like))
        if not join >= 0:
            raise InputError(f"join must be 0 seconds or more, not {join}.")
        videos = [videos] if isinstance(videos, Video) else videos
        how: dict[str, Any] = {"min_confidence": min_confidence, "join": join}
        return self._listening(videos, sentences, marks, only).every(
            lambda *asked: occurrences.every_occurrence(self._asked(like, *asked), **how), **how
        )

    def score_map(
        self,
        video: Video,
        sentence: str,
        *,
        like: Sequence[Example] = (),
        marks: Sequence[Mark] = (),
    ) -> ScoreMap:
        """All the candidates that the model offered `locate`."""
        check_request([sentence], 1, 0, has_examples=bool(like))
        marks = self._listening([video], [sentence], marks, "seen").marks
        asked = self._asked(like, [video], [sentence], marks)
        [question] = asked.search.questions(video, asked.sentences, [0])
        [reading] = asked.search.read([question], asked.sentences, top=1)
        return verdicts.score_map(asked.search.run, question, reading)

    def add_supports(self, moments: Iterable[tuple[Video, str, float, float]]) -> None:
        """Adds `(video, sentence, start, end)`s to the bank. They help in other videos only."""
        queries, videos = [], dict[str, Video]()
        for number, (video, sentence, start, end) in enumerate(
            moments, len(self.run.supports.queries)
        ):
            self._checked(video)
            if not np.array_equal(videos.setdefault(video.id, video).rows, video.rows):
                raise InputError(f"Two videos are named {video.id!r}. Give `encode` other names.")
            Example(video, start, end).checked()
            span = (float(start), float(end))
            id_ = f"added/{video.id}/{number}"
            queries.append(Query(id_, video.id, sentence, (span,), video.duration))
        check_sentences([query.sentence for query in queries])
        queries, _ = clipping.clip_to_videos(queries)
        contents = {name: video.content for name, video in videos.items()}
        queries = recordings.identify(queries, contents, self.run.supports.recordings)
        run = self.run.with_supports(queries, lambda name: videos[name].rows)
        self._search = Search(run, self._search.window)

    def save(self, folder: PathLike) -> None:
        """Writes a new run folder, with any supports added."""
        self.run.save(folder)

    @functools.cached_property
    def extractor(self) -> Extractor:
        """Encodes video files as the run's training videos were. With none, it takes shortcuts."""
        run = self.run
        is_untrained = run.config.model["name"] == "zero_shot" and run.data.fingerprint is None
        quick = is_untrained and self._fps is None
        return Extractor.like(run.model.features, run.embed.revisions, self._fps, quick=quick)

    def _listening(
        self,
        videos: Iterable[Video],
        sentences: Sequence[str],
        marks: Sequence[Mark],
        only: str | None,
    ) -> Listening:
        marks = [Mark(self._checked(mark[0]), *mark[1:]).checked() for mark in marks]
        if isinstance(videos, Collection | Sequence):
            # The videos of a collection are all alike, and loading each would take long.
            for video in itertools.islice(videos, 1 if isinstance(videos, Collection) else None):
                self._checked(video)
        else:
            videos = map(self._checked, videos)
        return Listening(self._transcribe.embed, videos, sentences, marks, only)

    def _asked(
        self,
        like: Sequence[Example],
        videos: Iterable[Video],
        sentences: Sequence[str],
        marks: Sequence[Mark],
    ) -> asking.Asked:
        like = [Example(self._checked(video), *span).checked() for video, *span in like]
        # A run has learned what sentences mean, so it is of no use where there is none.
        is_wordless = not any(sentences) and self.run.model.needs_labels
        return asking.Asked(
            self._wordless if is_wordless else self._search, videos, sentences, like, marks
        )

    @functools.cached_property
    def _wordless(self) -> Search:
        if not self.run.model.features.has_text_side:
            return self._search
        return Search(_untrained(self.run.model.features, self.run.embed), self._search.window)

    def _file(self, path: Path, name: str | None = None) -> Video:
        extracted = self.extractor(path)
        return self._video(name or path.stem, extracted.rows, extracted.duration, None, path)

    def _video(
        self, name: str, rows: Rows, duration: float, space: str | None, path: Path | None
    ) -> Video:
        space = space or self.run.model.features.space
        return self._checked(Video(name, np.asarray(rows, np.float32), duration, space, path))

    def _checked(self, video: Video) -> Video:
        if not isinstance(video, Video):
            raise TypeError(f"Expected what `encode` returns, not {type(video).__name__}.")
        width, expected = video.rows.shape[1], self.run.model.features
        if (width, video.space) != (expected.width, expected.space):
            given = FeatureDescription(width, video.space, len(video.rows) / video.duration)
            catalog.check_features(given, expected, f"The video {video.id!r}")
        return video


def _untrained(features: FeatureDescription, embed: Embedder) -> Run:
    keys = {"name": "zero_shot"}
    settings = building.settings_from(keys)
    model = building.new_model(keys["name"], settings, features, (), embed.width, seed=0)
    return Run(Config(model=keys), model, embed)
