from decimal import Decimal

import pytest

from featmatch_ros.io.recordings.time_units import NANOSECONDS, SECONDS, in_nanoseconds


@pytest.mark.parametrize(
    ("first", "step", "usual", "header", "step_ns", "guessed"),
    [
        ("0", "0.1", SECONDS, "", 10**8, False),
        (
            "1000000000",
            "50000000",
            NANOSECONDS,
            "",
            5 * 10**7,
            False,
        ),  # a simulator's clock, not the year 2001
        ("1700000000", "60", SECONDS, "", 60 * 10**9, False),
        ("1700000000000", "40", SECONDS, "", 4 * 10**7, False),
        ("0", "60", SECONDS, "# timestamp [s]", 60 * 10**9, False),
        ("0", "2", SECONDS, "id time_ms", 2 * 10**6, False),
        ("0", "0.1", SECONDS, "id time exposure_time[ms]", 10**8, False),
        ("0", "33", SECONDS, "", 33 * 10**6, True),
        ("81234567", "33333", SECONDS, "", 33_333_000, True),
        ("12.5", "0.05", NANOSECONDS, "", 5 * 10**7, True),
    ],
)
def test_the_unit_is_found_and_a_guess_is_said(first, step, usual, header, step_ns, guessed, caplog):
    stamps = in_nanoseconds([Decimal(first) + n * Decimal(step) for n in range(3)], usual, "a file", header)
    assert stamps[1] - stamps[0] == step_ns
    assert ("taking the times in a file as" in caplog.text) == guessed
