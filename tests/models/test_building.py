import pytest

from tlrr_jax.errors import InputError
from tlrr_jax.models import building


@pytest.mark.parametrize("key", ["name", "preset"])
@pytest.mark.parametrize("value", [None, [], 3])
def test_a_name_or_preset_that_is_not_text_is_refused(key, value):
    with pytest.raises(InputError, match="model"):
        building.settings_from({"name": "prior", key: value})
