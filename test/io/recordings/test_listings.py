import pytest

from featmatch_ros import InputError
from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import save, values

STAMPS = [START_NS + n * 50_000_000 for n in range(3)]


def camera_folder(root, header, row, names=("a.png", "b b.png", "c.png")):
    lines = [header]
    for index, (name, ns) in enumerate(zip(names, STAMPS, strict=True)):
        save(root / "data" / name, index)
        whole, fraction = divmod(ns // 1000, 10**6)
        cells = {"ns": ns, "us": ns // 1000, "ms": ns // 10**6, "s": whole, "fraction": f"{fraction:06d}"}
        lines.append(row.format(name=name, index=index, **cells))
    (root / "data.csv").write_text("\n".join(lines) + "\n", "utf-8")
    return root


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("timestamp,filename", "{ns},{name}"),
        ('"#timestamp [ns]";"filename"', '"{ns}";"{name}"'),
        ("sep=;\nCamera 0;\n;\ntime;file", "{s},{fraction};{name};;"),
        ("#timestamp [ns],filename", "{s}.{fraction},{name}"),
        ("", "{us}, {name}"),
        ("", "{ms}\t{name}"),
        ("", "{s},{fraction} {name}"),
        ("", "{ns}\u00a0{name}"),
        (",timestamp,filename", "{index},{ns},{name}"),
        ("filename,timestamp", "{name},{ns}"),
        ("", "{ns},{name},4.5"),
        ("", "{ns},data\\{name}"),
        ("", "{ns},/home/other/cam0/data/{name}"),
        ("", "2023-11-14 22:13:20.{fraction},{name}"),
    ],
)
def test_each_form_gives_the_clean_files_frames(tmp_path, header, row, caplog):
    recording = open_recording(camera_folder(tmp_path, header, row))
    assert values(recording) == [(stamp, index) for index, stamp in enumerate(STAMPS)]
    assert not caplog.text


def test_times_that_a_spreadsheet_rounded_come_from_the_names_or_are_refused(tmp_path, caplog):
    folder = camera_folder(tmp_path / "named", "", "1.7E+18,{name}", [f"{ns}.png" for ns in STAMPS])
    assert [stamp for stamp, _ in values(open_recording(folder))] == STAMPS
    assert "spreadsheet" in caplog.text
    with pytest.raises(InputError, match=r"repeat, such as 1\.7E\+18"):
        open_recording(camera_folder(tmp_path / "unnamed", "", "1.7E+18,{name}"))


@pytest.mark.parametrize("bad", ["n/a,c.png", "#VALUE!,c.png", ",c.png", "17", "Total"])
def test_a_bad_row_is_named_with_its_line(tmp_path, bad):
    listing = camera_folder(tmp_path, "#timestamp,filename", "{ns},{name}") / "data.csv"
    listing.write_text(f"{listing.read_text()}{bad}\n")
    with pytest.raises(InputError, match=r"data\.csv, line 5: .*(time|name)"):
        open_recording(tmp_path)


@pytest.mark.parametrize(
    ("rows", "order"),
    [("0.1 1.png;1.0 10.png;0.2 2.png", [1, 2, 10]), ("0.8 1.png;0.9 2.png;0.1 10.png", [1, 2, 10])],
)
def test_rows_are_sorted_by_time_unless_the_clock_jumped_back(tmp_path, rows, order):
    for value in order:
        save(tmp_path / f"{value}.png", value)
    (tmp_path / "list.txt").write_text(rows.replace(";", "\n"))
    assert [value for _, value in values(open_recording(tmp_path / "list.txt"))] == order
