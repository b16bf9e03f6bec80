import os
import sys
from collections import Counter

import pytest

from leafid import LeafidError
from leafid.inputs.collection import read_collection, rows_to_score
from tests.helpers import jpeg, new_leaf

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names or links")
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
        ("path,label,use\na.jpg,Oak,learn\nb.jpg,Oak,learn\nc.jpg,Oak,test\n", "column use is 'learn'"),
        ("path,class,species\na.jpg,1,Oak\n", "two columns"),
        ("path,label,set\na.jpg,Oak,train\nb.jpg,Oak,test\nc.jpg,Oak,tset\n", "'tset'"),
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


def splits(folder):
    return {row.path.name: (row.label, row.split) for row in read_collection(folder)}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set/oak", "Test Set/oak"),
        ("TrainData/oak", "held-out/oak"),
        ("leaves_train/oak", "leaves_test/oak"),
        ("oak/train", "oak/test"),
        ("oak/plant 1/train", "oak/plant 1/testing"),
        ("archive/leaves/train/oak", "archive/leaves/test2017/oak"),
        ("seg_train/seg_train/oak", "seg_test/seg_test/oak"),
        ("train/oak", "train/oak/test"),
    ],
)
def test_test_folders_are_known_however_they_are_spelled_or_nested(tmp_path, train, test):
    touch(tmp_path, f"{train}/1.jpg", f"{test}/2.jpg")
    assert splits(tmp_path) == {"1.jpg": ("oak", "train"), "2.jpg": ("oak", "test")}


def test_a_species_is_not_taken_for_a_split(tmp_path):
    touch(tmp_path, "Devil's ivy/1.jpg", "Valeriana/2.jpg", "test plant A/3.jpg")
    assert {row.split for row in read_collection(tmp_path)} == {""}


@pytest.mark.parametrize(
    "text",
    [
        "path,label,set\n1.jpg,oak,train\n2.jpg,oak,test",
        "Filename,Class,Usage\n1.jpg,oak,Training\n2.jpg,oak,Test set",
        "image,species,is_test\n1.jpg,oak,0\n2.jpg,oak,TRUE",
        "Image Path,class_name,train\n1.jpg,oak,yes\n2.jpg,oak,no",
        "path,label,group\n1.jpg,oak,train\n2.jpg,oak,test",
        "path,label,species\ntrain/1.jpg,oak,x\ntest/2.jpg,oak,y",
    ],
)
def test_lists_with_other_headings_keep_their_test_rows(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    assert splits(tmp_path / "list.csv") == {"1.jpg": ("oak", "train"), "2.jpg": ("oak", "test")}


def test_marks_that_are_not_followed_are_named(tmp_path, capsys):
    listed(tmp_path, "path,label,note\n1.jpg,oak,keep for the test\n2.jpg,oak,torn")
    assert "column note" in capsys.readouterr().err
    touch(tmp_path / "folders", "oak/1.jpg", "test.txt")
    read_collection(tmp_path / "folders")
    assert "test.txt" in capsys.readouterr().err


def test_spellings_of_one_species_or_plant_are_joined_and_named(tmp_path, capsys):
    text = "path,label,group\n1,acer_RUBRUM,Tree_1\n2,Acer rubrum,tree 1\n3,Acer rubrum,\n4,\uff21cer rubrum,"
    assert {row[1:] for row in listed(tmp_path, text)} == {("Acer rubrum", "", "Tree_1"), ("Acer rubrum", "", "")}
    assert "'acer_RUBRUM' as 'Acer rubrum'" in capsys.readouterr().err


@on_linux
def test_files_are_found_under_another_spelling_unless_that_is_ambiguous(tmp_path):
    touch(tmp_path, "E\u0301rable rouge/IMG_1.JPG", "a/x.jpg", "a/X.JPG")
    rows = listed(tmp_path, "path,label\nérable_rouge/img_1.jpg,a\na/X.jpg,a")
    assert [row[0] for row in rows] == ["E\u0301rable rouge/IMG_1.JPG", "a/X.jpg"]


@on_linux
def test_odd_files_and_links_are_read_or_named(tmp_path, capsys):
    touch(tmp_path, "oak/1.jpg", "oak/raw.CR2", "oak/more.zip", "oak/notes.txt")
    for name in ("download", "medium.jpg?1545", os.fsdecode(b"caf\xe9.jpg")):
        (tmp_path / "oak" / name).write_bytes(jpeg(new_leaf(0)))
    (tmp_path / "oak" / "1.xml").write_text('<?xml version="1.0" encoding="GB2312"?><annotation/>')
    (tmp_path / "oak" / "2.xml").write_text("<Image><ClassId>Ash</ClassId></Image>")
    for link, target in {"Tilia": "unplugged", "oak/up": "..", "oak/self": "self"}.items():
        (tmp_path / link).symlink_to(target)
    assert [row.label for row in read_collection(tmp_path)] == ["oak"] * 4
    messages = capsys.readouterr().err
    assert all(name in messages for name in ("Tilia", "oak/up", "oak/self", "raw.CR2", "more.zip: unpack"))
    assert "notes.txt" not in messages


@on_linux
def test_a_species_in_another_encoding_is_refused_at_once(tmp_path):
    touch(tmp_path, os.fsdecode(b"\xc9rable/1.jpg"))
    with pytest.raises(LeafidError, match="not in UTF-8"):
        read_collection(tmp_path)


def test_our_own_output_among_the_species_is_passed_over(tmp_path, capsys):
    touch(tmp_path, "oak/1.jpg", "oak/model.tflite", "run/unfinished/plan.json", "run/unfinished/pictures.zip")
    touch(tmp_path, "ladder/model.tflite", "site/model.tflite", "site/icon-192.png")
    assert splits(tmp_path) == {"1.jpg": ("oak", "")}
    assert "run" not in capsys.readouterr().err.replace(str(tmp_path), "")


def test_an_archive_comes_with_advice(tmp_path):
    touch(tmp_path, "photos.zip")
    with pytest.raises(LeafidError, match="unpack"):
        read_collection(tmp_path / "photos.zip")


def test_imageclef_pictures_without_a_record_are_named(tmp_path, capsys):
    touch(tmp_path, "1.jpg", "2.jpg", "3.jpg", "3.xml")
    for number in (1, 2):
        (tmp_path / f"{number}.xml").write_text("<Image><ClassId>Acer</ClassId></Image>")
    assert len(read_collection(tmp_path)) == 2
    assert "3.jpg" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("paths", "groups"),
    [
        (
            ["Oak/a.jpg", "Oak/tree 1/b.jpg", "Oak/tree 1/close/c.jpg", "Oak/tree 2/d.jpg"],
            ["", "tree 1", "tree 1", "tree 2"],
        ),
        (["Ash/images/a.jpg", "Oak/images/b.jpg"], ["", ""]),
        (["Oak/photos/1/a.jpg", "Oak/photos/2/b.jpg"], ["1", "2"]),
        (["Ash/test/1/a.jpg", "Oak/train/2/b.jpg", "Oak/train/c.jpg"], ["1", "2", ""]),
    ],
)
def test_folders_within_a_species_are_its_plants(tmp_path, paths, groups):
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    assert [row.group for row in read_collection(tmp_path)] == groups
