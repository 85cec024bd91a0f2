"""Makes the manifests again from the annotations, and says whether they are unchanged.

python -m tlrr_jax.data_prep.manifests data [NAME...] [--tagger NAME_OR_FOLDER] [--write]
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tlrr_jax import files
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import datasets, manifests, tagging
from tlrr_jax.data_prep.novelty import NOUN, SUBJECT, VERB, WordRule, first_lemmas
from tlrr_jax.errors import InputError, unknown
from tlrr_jax.readers import word_lists

# Manifest: the published dataset, its word lists, and whether the rule is strict.
RECIPES = {
    "charades_unseen": ("charades", "charades", False),
    "charades_unseen_strict": ("charades", "charades", True),
    "anet_unseen": ("anet", "activitynet", False),
    "anet_unseen_strict": ("anet", "activitynet", True),
    "anet_400_500": ("anet", "activitynet_400_500", False),
}


def make(name: str, root: Path, tagger: str) -> dict[str, str]:
    """The text of the manifest, and of word lists that the paper does not print, by file name."""
    dataset, lists, strict = RECIPES[name]
    folder = root / datasets.DATASETS[dataset].folder
    queries = datasets.read(DataConfig(dataset, annotations=str(folder)))
    words = tagging.tag((query.sentence for query in queries), tagger)
    texts = {}
    verb_file, noun_file = f"{lists}_verbs.txt", f"{lists}_nouns.txt"
    if name == "anet_400_500":
        verbs = first_lemmas(queries, words, VERB, 400)
        nouns = first_lemmas(queries, words, NOUN, 500)
        texts = {verb_file: "\n".join(verbs) + "\n", noun_file: "\n".join(nouns) + "\n"}
    else:
        verbs = word_lists.read(manifests.FOLDER / verb_file, "verb")
        nouns = word_lists.read(manifests.FOLDER / noun_file, "noun")
    ignored = frozenset([SUBJECT] if dataset == "charades" else [])
    rule = WordRule(frozenset(verbs), frozenset(nouns), ignored, strict)
    made_by = f"The {'strict' if strict else 'plain'} word rule on {verb_file} and {noun_file}."
    return texts | {f"{name}.txt": manifests.render(queries, rule.split(queries, words), made_by)}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder of charades/ and activitynet/")
    parser.add_argument("names", nargs="*", default=list(RECIPES))
    parser.add_argument("--tagger", default=tagging.DEFAULT_TAGGER)
    parser.add_argument("--write", action="store_true", help="replace those that differ")
    args = parser.parse_intermixed_args(arguments)
    differ = False
    for name in args.names:
        if name not in RECIPES:
            raise unknown("manifest", name, RECIPES)
        for file, text in make(name, args.root, args.tagger).items():
            path = manifests.FOLDER / file
            same = path.exists() and path.read_text(encoding="utf-8") == text
            print(f"{file}: {'unchanged' if same else 'written' if args.write else 'differs'}")
            if args.write and not same:
                files.write_text(path, text)
            differ |= not same
    return int(differ and not args.write)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(str(error))
