"""Asks sentences of many videos, holding only a bounded amount of footage at a time."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from tlrr_jax import threads
from tlrr_jax.errors import InputError
from tlrr_jax.inference import verdicts
from tlrr_jax.inference.answers import Example, Mark, Moment, Video
from tlrr_jax.inference.merging import Located
from tlrr_jax.inference.search import Question, Reading, Search
from tlrr_jax.inference.sentences import Sentences
from tlrr_jax.inference.teaching import lessons, marked
from tlrr_jax.inference.teaching.marked import Marked
from tlrr_jax.inference.teaching.steering import SCENERY_ROWS
from tlrr_jax.inference.verdicts import Verdict
from tlrr_jax.inference.worth_showing import worth_showing
from tlrr_jax.limits import RANKS
from tlrr_jax.records import Query, VideoRows

_VALUES_HELD = 2**25  # Of videos' rows, and
_QUESTIONS_HELD = 2**18  # of questions, among which the most promising are read first.
_ROWS_READ = 2**18  # Of the videos of questions whose candidates are in memory together,
_QUESTIONS_READ = 256  # and of those questions.
_DEPTH_FOR_MODEL = 4  # A shortlist is so much longer if the run's own presence will reorder it.
_BEHIND = 1000.0  # Taken from a moment's score to rank it last: no two scores differ by so much.
_SPANS_A_MARK = 3  # So many more are asked of the model for each mark, which they may repeat.


class Asked:
    """Some sentences with all that the user has taught about them, and the footage searched so far.

    More footage raises the bar for "found".
    """

    @threads.one_for_blas()
    def __init__(
        self,
        search: Search,
        videos: Iterable[Video],
        words: Sequence[str],
        like: Sequence[Example] = (),
        marks: Sequence[Mark] = (),
    ) -> None:
        self.search, self.videos, self._seconds, self._count = search, videos, 0.0, 0
        self.order: Mapping[str, int] = {}
        if like or marks or lessons.has_examples(search.run):
            # Examples are weighed against all the footage, so it has to be gone over twice.
            self.videos = whole = search.shortlister.collection(videos)
            marks, self.order = marked.latest(marks), whole.positions
            blank = np.zeros((1, search.run.model.features.width), np.float32)
            self.sentences = lessons.taught_sentences(
                search,
                words,
                like,
                marks,
                lambda: whole.sketched().sample(SCENERY_ROWS) if whole else blank,
            )
        else:
            self.sentences = search.sentences(words)
        self.marked = [Marked(sentence, marks, self.order) for sentence in words]

    @property
    def is_library(self) -> bool:
        return self._count > 1

    def of_all(self) -> Iterator[list[Question]]:
        """Every sentence against every video, some videos at a time."""

        def counted() -> Iterator[tuple[Video, Sequence[int]]]:
            for video in self.videos:
                self._seconds, self._count = self._seconds + video.duration, self._count + 1
                yield video, range(len(self.marked))

        return self._groups(counted())

    def of_likeliest(self, top: int) -> Iterator[list[Question]]:
        """Each sentence against the videos that a first pass picks for it, if one can."""
        text_weight, scaling = verdicts.presence_weights(self.search.run, has_text=True)
        if self.sentences.specific is None or text_weight <= 0:
            return self.of_all()
        directions = self.sentences.specific[list(map(self.sentences.row, range(len(self.marked))))]
        # A marked video may head the list with nothing new to give.
        fewest = top + max(len(marks.videos) for marks in self.marked)
        depth = _DEPTH_FOR_MODEL if scaling.slope else 1
        videos, asked, self._count, self._seconds = self.search.shortlister(
            self.videos, directions, fewest, depth
        )
        return self._groups((videos[position], numbers) for position, numbers in asked.items())

    def unmarked(self, question: Question, located: Iterable[Located]) -> list[Located | None]:
        return [self.marked[question.sentence].unmarked(question.video.id, s) for s in located]

    def conclude(self, number: int, kept: Sequence[Verdict]) -> list[Moment]:
        """The confirmed moments, and then those that were `kept`."""
        sentences = self.sentences
        moments = verdicts.conclude(
            self.search.run,
            sentences.words[number],
            kept,
            seconds=self._seconds,
            videos=self._count,
            unusualness=sentences.unusualness[sentences.row(number)],
            has_examples=sentences.has_examples(number),
        )
        return self.marked[number].confirmed(moments) + moments

    def _groups(self, asked: Iterable[tuple[Video, Sequence[int]]]) -> Iterator[list[Question]]:
        group, values = list[Question](), 0
        for video, numbers in asked:
            plain = [number for number in numbers if video.id not in self.marked[number].videos]
            views = [(video, plain)] * bool(plain) + [
                (hidden, [number])
                for number in numbers
                if video.id in self.marked[number].videos
                and (hidden := self.marked[number].hidden(video))
            ]
            for view, of_view in views:
                group += self.search.questions(view, self.sentences, of_view)
                values += view.rows.size
            if values >= _VALUES_HELD or len(group) >= _QUESTIONS_HELD:
                yield group
                group, values = [], 0
        if group:
            yield group


@threads.one_for_blas()
def best_moments(
    asked: Asked, top: int, min_confidence: float, *, per_video: bool
) -> list[list[Moment]]:
    """For each sentence, the best `top` moments of all the videos, or of each one."""
    search, run = asked.search, asked.search.run
    kept: list[list[Verdict]] = [[] for _ in asked.marked]

    def keep(questions: Sequence[Question]) -> None:
        for question, reading in read_in_batches(search, questions, asked.sentences, top):
            # A confident moment may rank below less confident ones, which must not use up `top`.
            count = 2 * top if min_confidence else top
            count += _SPANS_A_MARK * len(
                asked.marked[question.sentence].videos.get(question.video.id, ())
            )
            located = search.locate(question, reading, count, every=min_confidence > 0)
            located = list(filter(None, asked.unmarked(question, located)))
            new = confident(verdicts.weigh(run, question, reading, located), min_confidence)
            if asked.is_library and not per_video:
                new = _distinct_first(new)
            best = kept[question.sentence]
            best += new[:top]
            if not per_video:
                best[:] = sorted(best, key=lambda verdict: -verdict.moment.score)[:top]

    def may_enter(bound: float, number: int) -> bool:
        return len(kept[number]) < top or bound > kept[number][-1].moment.score

    for group in asked.of_all() if per_video else asked.of_likeliest(top):
        if per_video or verdicts.best_score(run, group[0]) == math.inf:
            keep(group)
            continue
        # The model reads each sentence's most promising videos, until no other can beat them.
        waiting = defaultdict(list)
        for question in group:
            waiting[question.sentence].append((verdicts.best_score(run, question), question))
        for queue in waiting.values():
            queue.sort(key=lambda item: item[0])
        while turn := [
            queue.pop()[1]
            for number, queue in waiting.items()
            if queue and may_enter(queue[-1][0], number)
        ]:
            keep(turn)
    return [asked.conclude(number, best) for number, best in enumerate(kept)]


@threads.one_for_blas()
def own_video_moments(
    search: Search, queries: Sequence[Query], rows: VideoRows, top: int, *, novel: bool = False
) -> list[tuple[list[Moment], list[Verdict]]]:
    """Each query's moments in its own video, as `locate` gives them, and what led to them.

    Only the latter hold the supports, since judging which are worth naming takes long.
    """
    run, words = search.run, [query.sentence for query in queries]
    by_video = defaultdict(list)
    for number, query in enumerate(queries):
        by_video[query.video].append(number)
    videos = (video_of(search, queries[numbers[0]], rows) for numbers in by_video.values())
    if lessons.has_examples(run) and len(by_video) > 1:  # They are weighed against each video.
        parts = {
            number: answer
            for numbers in by_video.values()
            for number, answer in zip(
                numbers,
                own_video_moments(search, [queries[k] for k in numbers], rows, top, novel=novel),
                strict=True,
            )
        }
        return [parts[number] for number in range(len(queries))]
    asked = Asked(search, videos, words)
    sentences = asked.sentences
    questions = (
        question
        for video, numbers in zip(asked.videos, by_video.values(), strict=True)
        for question in search.questions(video, sentences, numbers)
    )
    answers = {}
    for question, reading in read_in_batches(search, questions, sentences, top, novel=novel):
        query, unusualness = queries[question.sentence], sentences.unusualness[question.row]
        weighed = verdicts.weigh(run, question, reading, search.locate(question, reading, top))
        searched = {"seconds": query.seconds, "videos": 1, "unusualness": unusualness}
        searched["has_examples"] = sentences.has_examples(question.sentence)
        answers[question.sentence] = (
            verdicts.conclude(run, query.sentence, weighed, **searched, name_supports=False),
            weighed,
        )
    return [answers[number] for number in range(len(queries))]


def video_of(search: Search, query: Query, rows: VideoRows) -> Video:
    space = search.run.model.features.space
    return Video(query.video, rows(query.video), query.seconds, space, recording=query.recording)


def read_in_batches(
    search: Search,
    questions: Iterable[Question],
    sentences: Sentences,
    top: int,
    *,
    novel: bool = False,
) -> Iterator[tuple[Question, Reading]]:
    batch, rows, most = list[Question](), 0, _QUESTIONS_READ * RANKS // max(top, RANKS)
    for question in itertools.chain(questions, [None]):
        if batch and (question is None or rows >= _ROWS_READ or len(batch) >= most):
            yield from zip(batch, search.read(batch, sentences, top, novel=novel), strict=True)
            batch, rows = [], 0
        if question is not None:
            batch.append(question)
            rows += len(question.video.footage)


def _distinct_first(weighed: Sequence[Verdict]) -> list[Verdict]:
    """One video's moments, with its repeats and long shots put behind those of all other videos.

    Otherwise the best video would fill the whole ranking with one moment's many possible ends.
    """
    moments = [verdict.moment for verdict in weighed]
    shown = set(map(id, worth_showing(moments)))
    demoted = [
        verdict
        if id(moment) in shown
        else verdict._replace(moment=dataclasses.replace(moment, score=moment.score - _BEHIND))
        for verdict, moment in zip(weighed, moments, strict=True)
    ]
    return sorted(demoted, key=lambda verdict: -verdict.moment.score)


def confident(weighed: Sequence[Verdict], least: float) -> list[Verdict]:
    if least and any(verdict.moment.confidence is None for verdict in weighed):
        raise InputError("This run gives no confidence, so none can be required.")
    return [verdict for verdict in weighed if (verdict.moment.confidence or 0) >= least]
