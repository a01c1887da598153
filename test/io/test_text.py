import pytest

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
