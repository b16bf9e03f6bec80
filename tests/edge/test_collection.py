from collections import Counter

import pytest

from leafid import LeafidError
from leafid.inputs.collection import read_collection, rows_to_score

CLEAN = 'path,label,split,group\na/1.jpg,"Érable, 楓",train,7\nb/2.jpg,Oak,test,8\n'


def listed(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [
        (row.path.relative_to(tmp_path).as_posix(), row.label, row.split, row.group)
        for row in read_collection(tmp_path / "list.csv")
    ]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My leaves,,,\n\n" + CLEAN + ",,,\n\n",
        "Path;LABEL; Split ;Group;\na\\1.jpg;Érable, 楓;Training;7;\nb\\2.jpg; Oak ;TEST;8;\n",
        "group\tlabel\tnote\tpath\tsplit\n7\tE\u0301rable, 楓\tx\ta/1.jpg\ttrain\n8\tOak\t\tb/2.jpg\ttest",
    ],
)
def test_lists_as_spreadsheets_save_them(tmp_path, text):
    assert listed(tmp_path, text) == [("a/1.jpg", "Érable, 楓", "train", "7"), ("b/2.jpg", "Oak", "test", "8")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,name\na.jpg,Oak\n", "columns path and label"),
        ("path,label\na.jpg,\n", "line 2"),
        ("path,label,split\na.jpg,Oak,tset\n", "'tset'"),
        ("path,label\na.jpg,Oak, red\n", "more cells"),
        ('path,label\na.jpg,"Oak\nb.jpg,Ash\n', "unclosed quote"),
        ("path,label,label\na.jpg,Oak,Ash\n", "two columns"),
        ("path,label\n", "no labelled pictures"),
        ("path,label\na.jpg,Oak\nb.jpg,oak\n", "spell one species one way"),
        ("path,label\na.jpg,Érable\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_ambiguous_lists_name_the_cause(tmp_path, text, cause):
    with pytest.raises(LeafidError, match=cause):
        listed(tmp_path, text)


def test_class_folders_with_splits_in_any_case(tmp_path):
    touch(tmp_path, "Train/oak/1.jpg", "VAL/oak/2.jpg", "test/oak/3.jpg", "__MACOSX/Train/oak/._1.jpg")
    rows = read_collection(tmp_path)
    assert {(row.path.name, row.label, row.split) for row in rows} == {
        ("1.jpg", "oak", "train"),
        ("2.jpg", "oak", "val"),
        ("3.jpg", "oak", "test"),
    }
    assert [row.path.name for row in rows_to_score(rows)] == ["3.jpg"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["oak/1.jpg", "ash/Thumbs.db"], "ash has no pictures"),
        (["train/oak/1.jpg", "ash/2.jpg"], "lies beside"),
        ([], "no labelled"),
    ],
)
def test_unusable_folders_name_the_cause(tmp_path, names, cause):
    touch(tmp_path, *names)
    with pytest.raises(LeafidError, match=cause):
        read_collection(tmp_path)


def test_imageclef_2012_takes_class_ids_and_the_sibling_ground_truth(tmp_path):
    touch(tmp_path, "data/train/1.jpg", "data/test/2.jpg", "data/testwithgroundtruthxml/2.xml")
    taxon = "<Taxon><Genus>Acer</Genus><Species>Acer negundo L.</Species></Taxon>"
    labelled = f"<Image><ClassId>Acer negundo</ClassId>{taxon}<Type>Scan</Type></Image>"
    (tmp_path / "data/train/1.xml").write_text(labelled)
    (tmp_path / "data/test/2.xml").write_text("<Image><Type>Scan</Type></Image>")
    (tmp_path / "data/testwithgroundtruthxml/2.xml").write_text(labelled)
    assert [(row.label, row.split, row.kind) for row in read_collection(tmp_path)] == [
        ("Acer negundo", "test", "Scan"),
        ("Acer negundo", "train", "Scan"),
    ]


def test_imageclef_2011_agrees_with_its_list(data):
    assert Counter(read_collection(data / "imageclef2011")) == Counter(read_collection(data / "field.csv"))
