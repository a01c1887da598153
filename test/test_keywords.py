from dataclasses import fields
from typing import get_args, get_type_hints

from featmatch_ros import Settings
from featmatch_ros.keywords import Keywords


def test_every_option_is_a_keyword_of_its_own_type():
    hints = get_type_hints(Keywords)
    assert list(hints) == [spec.name for spec in fields(Settings)]
    assert [
        spec.name for spec in fields(Settings) if type(spec.default) not in get_args(hints[spec.name])
    ] == []
