import pytest

from tests.fuzz.parsers import SEEDS


@pytest.mark.parametrize("parser", SEEDS, ids=lambda parser: parser.__name__)
def test_each_seed_and_its_beginnings_pass_the_fuzzers_checks(parser):
    for seed in SEEDS[parser]:
        for length in range(len(seed), 0, -(len(seed) // 20 + 1)):
            parser(seed[:length])  # it asserts, or raises what it does not expect
