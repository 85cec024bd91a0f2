from tlrr_jax.evaluation import confidence
from tlrr_jax.records import Query


def test_a_sentence_is_not_taken_as_absent_where_a_label_says_the_same_in_other_words():
    sentences = ["a person opens the door", "someone opened a door", "a person eats soup"]
    queries = [Query(f"{k}", f"video{k}", s, ((0, 5),), 30) for k, s in enumerate(sentences)]
    asked_of = {query.sentence: query.video for query in confidence._mismatched(queries)}
    assert asked_of[sentences[0]] == asked_of[sentences[1]] == "video2"
    assert asked_of[sentences[2]] != "video2"
