import pytest
from hypothesis import given
from hypothesis import strategies as st

from featmatch_ros import InputError
from featmatch_ros.io.text import parse_yaml, read_text


@pytest.mark.parametrize("word", ["plain", "caméra", "Müller", "90°", "à", "año"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("", "latin-1"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_a_short_file_keeps_its_letters(tmp_path, word, mark, encoding):
    (tmp_path / "a").write_bytes(f"{mark}1.0 rgb/{word}.png\r\n1.1 b.png".encode(encoding))
    assert read_text(tmp_path / "a") == f"1.0 rgb/{word}.png\n1.1 b.png"


def test_windows_own_letters_are_kept(tmp_path):
    (tmp_path / "a").write_bytes("# Šárka, 5 €".encode("cp1252"))
    assert read_text(tmp_path / "a") == "# Šárka, 5 €"


def test_no_break_spaces_inside_a_users_text_stay(tmp_path):
    text = "a:\u00a0\u00a0my\u00a0file\nb:\n\u00a0 - 'x:\u00a0y'\u00a0# c\nd:[1,\u00a02]"
    assert parse_yaml(text, tmp_path) == {"a": "my\u00a0file", "b": ["x:\u00a0y"], "d": [1, 2]}


def doubled(line):
    """Thirty levels, each of which holds the one before twice."""
    return "a0: &a0 {k: 1}\n" + "\n".join(line.format(n=n, before=f"*a{n - 1}") for n in range(1, 30))


BOMBS = {
    "endless": ("a: &a [*a, *a]", "inside its own anchor"),
    "aliases": (doubled("a{n}: &a{n} [{before}, {before}]"), "over 200000 values"),
    "merges": (doubled("a{n}: &a{n} {{<<: [{before}, {before}]}}"), "over 200000 values"),
    "long text": (f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 300}]", "over 200000 values"),
    "digits": ("a: " + "1" * 200_000, "over 1000 digits"),
    "base 60": ("a: " + "1:" * 100_000 + "1", "over 1000 digits"),
    "brackets": ("[" * 100, "nested over 32 deep"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_yaml_that_would_take_gigabytes_or_minutes_is_refused(tmp_path, name):
    text, cause = BOMBS[name]
    with pytest.raises(InputError, match=cause):
        parse_yaml(text, tmp_path)


def test_aliases_and_merges_of_a_usual_size_are_read(tmp_path):
    text = "a: &lens {k: &k [1, 2e-3]}\nb: {<<: *lens, d: *k}"
    assert parse_yaml(text, tmp_path)["b"] == {"k": [1, 0.002], "d": [1, 0.002]}


YAML_PIECES = (
    "a: |- |[|]|{|}|, |\n| |\t|&a |*a|<<: |1e5|0x_|2024-13-01|!!bool |!!int |!!timestamp |'|\0".split("|")
)


@given(st.lists(st.sampled_from(YAML_PIECES), max_size=8).map("".join))
def test_any_text_is_read_or_refused_by_name(text):
    try:
        parse_yaml(text, "the file")
    except InputError as error:
        assert str(error).startswith("the file is ")
