"""What was released keeps working. If one of these fails, mend the code and leave `frozen/` as it is."""

import pytest

from tests.released.frozen import FOLDER, broken, released
from tests.released.surfaces import SURFACES


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(SURFACES.keys() | {path.stem for path in FOLDER.iterdir()}))
def test_nothing_released_is_removed_or_changed(name):
    frozen = released(name)

    lost = broken(frozen, SURFACES[name]())

    assert frozen
    assert not lost, "\n".join(lost)


@pytest.mark.parametrize(
    ("now", "breaks"),
    [
        pytest.param([("size", "integer"), ("zone", "string")], False, id="an addition"),
        pytest.param([("size", "string")], True, id="another type"),
        pytest.param([("count", "integer")], True, id="another name"),
        pytest.param([], True, id="a removal"),
    ],
)
def test_only_additions_pass(now, breaks):
    assert bool(broken({"size": ["integer"]}, now)) is breaks
