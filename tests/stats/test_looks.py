import pytest

from nightgate.stats.looks import look_confidence, look_sizes


@pytest.mark.parametrize(
    ("n", "sizes"), [(1, [1]), (25, [25]), (26, [25, 26]), (100, [25, 50, 100]), (150, [25, 50, 100, 150])]
)
def test_looks_double_until_the_end(n, sizes):
    assert look_sizes(n) == sizes


def test_early_looks_share_a_fifth_of_alpha():
    assert [1 - look_confidence(0.95, look, 3) for look in range(3)] == pytest.approx([0.005, 0.005, 0.04])
    assert look_confidence(0.95, 0, 1) == 0.95


def test_a_look_past_the_last_has_no_alpha_to_spend():
    with pytest.raises(ValueError, match="no look 3"):
        look_confidence(0.95, 3, 3)
