"""What `tlrr` tells a search beside its map: what to scan for, and whether the event is there.

Neither has trained weights.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tlrr_jax.models import clip_cues
from tlrr_jax.models.contract import Arrays, Bank
from tlrr_jax.models.layers import l2_normalize
from tlrr_jax.models.tlrr.feature_basis import FeatureBasis
from tlrr_jax.models.tlrr.support_attention import SAME_EVENT, Attention

# In the lead, beside the sentence's own vector: what sets any labelled moment apart, and each of
# the two prototypes of the query's supports.
_ANY_MOMENT, _SUPPORTS = 0.8, 0.6
_PRESENCE_OFFSET = 2  # Brings presence to a mean of about zero.
_PRESENCE_BLUR = 1 / 20  # Presence is the best match of a stretch about this share of what is read.


def lead(
    text: Arrays,
    bank: Bank,
    allowed: Bool[Array, "batch supports"],
    attention: Attention,
    basis: FeatureBasis,
    trust: float,
) -> Float[Array, "batch width"]:
    """The direction to scan along. Beside a text side, what labels say counts as far as `trust`.

    What they say of this very event also needs a support that is alike. So a novel event is sought
    as `zero_shot` seeks it, with a lean towards whatever tends to be labelled.
    """
    evened, directions = basis.evened, basis.directions[...]
    supports = sum(evened(attention.weights @ bank.moment[name]) for name in ("contrast", "look"))
    any_moment = evened(allowed @ bank.moment["contrast"])
    if "look" not in text:
        return (supports + any_moment) @ directions.T
    sentence = text["sentence"] @ directions if "sentence" in text else text["look"]
    of_event = _SUPPORTS * supports + evened(basis.damped(text["look"]))
    known = (attention.familiarity[:, None] - SAME_EVENT).clip(0) / (1 - SAME_EVENT)
    learned = _ANY_MOMENT * any_moment + known * of_event
    return (evened(sentence) + trust * learned) @ directions.T


def presence(video: Arrays, bank: Bank, attention: Attention) -> Float[Array, " batch"]:
    """The best match with the supports' look. Clips get their scene back, so videos compare."""
    event = attention.weights @ bank.moment["look"]
    clips = l2_normalize(video["clips"] + video["scene"][:, None])
    match = jnp.einsum("bcd,bd->bc", clips, l2_normalize(event))
    # A random direction's cosine has a spread of 1 / sqrt(rank).
    best_match = clip_cues.smoothed_peak(match, _PRESENCE_BLUR) * event.shape[1] ** 0.5
    return best_match - _PRESENCE_OFFSET
