"""What rewordings cost that the caption rules were not written for. `eval.stress` has easier ones.

    python -m benchmarks.rewordings RUN...

Each run must be of `charades_verbs` or `charades_verbs_original`. Its unseen sentences are asked
again in each way, with one of that way's phrases drawn for each sentence.
"""

import argparse
import dataclasses
import re
import zlib
from collections.abc import Callable

import numpy as np

from tlrr_jax import compilation_cache
from tlrr_jax.data_prep.ingest import load_corpus
from tlrr_jax.evaluation import metrics, table
from tlrr_jax.evaluation.intervals import bootstrap
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.records import UNSEEN, Query
from tlrr_jax.rewording import verbs
from tlrr_jax.run.results import Scores
from tlrr_jax.run.trained import Run
from tlrr_jax.training.videos import PreparedVideos

METRIC = "R1@0.5"
_PERSON = re.compile(r"^(?:(?:a|the|another|one)\s+)*(?:person|someone)\b", re.IGNORECASE)


def _in_tense(sentence: str, phrase: str) -> str:
    words = sentence.split(" ")
    position, verb = next(verbs.find([word.strip(".").lower() for word in words]), (0, None))
    if not position or verb is None:
        return sentence
    forms = {"base": verb.base, "ing": verbs.with_ing(verb.base), "past": verbs.past(verb.base)}
    first = position - (words[position - 1] in ("is", "was"))
    return " ".join([*words[:first], phrase.format(**forms), *words[position + 1 :]])


# By name: the phrases, and how one of them goes into a sentence.
WAYS: dict[str, tuple[str, Callable[[str, str], str]]] = {
    "As they are": ("", lambda sentence, _: sentence),
    "Subject": (
        "the houseguest|a middle-aged man|this lad|the inhabitant|a grown-up|the main character|"
        "an elderly lady|the boy|the guest|a family member|the volunteer on screen|our friend|"
        "a colleague|the cleaner|some woman|Sam",
        lambda sentence, phrase: _PERSON.sub(phrase, sentence),
    ),
    "Articles": (
        "that |some |his |one |this |their ",
        lambda sentence, phrase: re.sub(r"(?<=\w )(a|an|the) ", phrase, sentence),
    ),
    "Tense": (
        "{past}|was {ing}|had been {ing}|will {base}|used to {base}|keeps {ing}|happens to {base}|"
        "is in the middle of {ing}",
        _in_tense,
    ),
    "A lead-in": (
        "one can tell that|the film lets us see how|it so happens that|observe how|"
        "partway through|i guess|this bit records that|towards one point of the video,",
        lambda sentence, phrase: f"{phrase} {sentence}",
    ),
    "An afterthought": (
        ", as seen on camera| at one point| for a moment| right now| in this recording|, it seems",
        lambda sentence, phrase: sentence.rstrip(". ") + phrase,
    ),
    "No subject": ("", lambda sentence, _: _PERSON.sub("", sentence).strip() or sentence),
}


def reworded(query: Query, way: str) -> Query:
    listed, reword = WAYS[way]
    phrases = listed.split("|")
    phrase = phrases[zlib.crc32(query.sentence.encode()) % len(phrases)]
    return dataclasses.replace(query, sentence=reword(query.sentence, phrase))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    folders = parser.parse_args().runs
    compilation_cache.switch_on()
    hits: dict[str, list[float]] = {way: [] for way in WAYS}
    sources: list[str] = []
    for run in map(Run.load, folders):
        corpus, predictor = load_corpus(run.config.data, run.config.seed), Predictor(run, 64)
        queries = corpus.splits[UNSEEN]
        videos = PreparedVideos(run.model, queries, corpus.rows, np.inf)
        sources += [query.video for query in queries]
        for way, so_far in hits.items():
            best = predictor.answer(
                [reworded(query, way) for query in queries], videos, top=1
            ).spans
            so_far.extend(metrics.per_query(queries, best)[METRIC])
    rows = []
    for way, values in hits.items():
        change = {METRIC: np.subtract(values, hits["As they are"])}
        scores = Scores(metrics.means(change), bootstrap(change, sources, paired=True))
        rows.append([way, f"{np.mean(values):.1f}", *table.figures(scores, [METRIC], "+.1f")])
    print(table.markdown(["Rewording", METRIC, "Change"], rows))
    print(f"{len(sources)} queries. {table.BRACKETS}")


if __name__ == "__main__":
    main()
