import pytest

from featmatch_ros.io.text import read_text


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
