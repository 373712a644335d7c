"""Model files and pickles: exact round trips, old files, and damaged ones."""

import copy
import datetime
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from stored_models import STORE, grades, shop

import cartcore
from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, PrunedTreeCV, load, save
from cartcore.export.files import Reading, reading_of, set_reading
from cartcore.pruning.cost_complexity import WeakestLinks
from cartcore.tree.versions import VERSION

STORED = sorted(STORE.glob("*/*.cart")) + sorted(STORE.glob("*/*.pickle"))
TO_ALTER = sorted(STORE.glob("v1/*.cart")) + sorted(STORE.glob("v[23]/*Forest*.cart"))


def fit_each_kind():
    X, y = shop()
    labels = grades(y)
    return {
        "classifier": DecisionTreeClassifier(class_weight={"low": 2}).fit(X, labels),
        "regressor": DecisionTreeRegressor(max_depth=4).fit(X, y),
        "two_outputs": DecisionTreeClassifier().fit(X, np.column_stack([y > 4, y // 2])),
        "cross_validated": PrunedTreeCV(DecisionTreeRegressor(max_depth=4), cv=3).fit(X, y),
    }


@pytest.fixture(scope="module")
def models():
    return fit_each_kind()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.cart"


def through_file(model, path):
    save(model, path)
    return load(path)


def test_round_trips_are_exact(models, path):
    X, _ = shop()
    for model in models.values():
        for twin in through_file(model, path), pickle.loads(pickle.dumps(model)):
            assert repr(twin) == repr(model)
            asked = set(model.tree_.feature)
            assert twin.schema_ in (model.schema_, model.schema_.with_levels_only_of(asked))
            assert twin.predict(X).dtype == model.predict(X).dtype
            assert np.array_equal(twin.predict(X), model.predict(X))
            assert not twin.tree_.value.flags.writeable
            save(twin, path.with_name("again"))
            assert path.with_name("again").read_bytes() == path.read_bytes()


def stored_name(file):
    return f"{file.parent.name}/{file.name}"


def open_stored(file):
    return load(file) if file.suffix == ".cart" else pickle.loads(file.read_bytes())


@pytest.mark.parametrize("file", STORED, ids=stored_name)
def test_stored_models_still_predict_the_same_and_can_be_saved_again(file, path):
    expected = json.loads(file.with_name("predictions.json").read_text())[file.stem]
    model = open_stored(file)
    for twin in model, through_file(model, path), pickle.loads(pickle.dumps(model)):
        assert twin.predict(shop()[0]).tolist() == expected


def test_every_kind_is_stored_in_the_present_version():
    kinds = {name for name in cartcore.__all__ if hasattr(getattr(cartcore, name), "fit")}
    for suffix in "cart", "pickle":
        files = STORE.glob(f"v{VERSION}/*.{suffix}")
        assert {type(open_stored(file)).__name__ for file in files} == kinds


@pytest.mark.parametrize(
    "name", ["v1-0.2.0/{}.cart", "v1-0.2.0/{}.pickle", "v2/{}.pickle", "v3/{}.pickle"]
)
def test_old_files_and_all_pickles_open_whole(name):
    X, y = shop()
    searched = open_stored(STORE / name.format("PrunedTreeCV"))
    assert np.array_equal(
        searched.full_estimator_.prune(searched.alpha_).apply(X), searched.apply(X)
    )
    forest = open_stored(STORE / name.format("RandomForestClassifier"))
    assert all(column.levels for column in forest.schema_.columns[1:3])
    drawn_by_both = np.intersect1d(*forest.estimators_samples_)
    assert np.array_equal(np.isnan(forest.oob_decision_function_[:, 0]).nonzero()[0], drawn_by_both)
    assert forest.set_params(warm_start=True, n_estimators=20).fit(X, grades(y)).oob_score_ > 0.4


@pytest.mark.parametrize("file", sorted(STORE.glob("v3/*.pickle")), ids=stored_name)
def test_a_pickle_names_only_the_classes_of_estimators(file):
    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(name if module.startswith("cartcore") else file.stem)
            return super().find_class(module, name)

    names, model = set(), open_stored(file)
    model.predict(shop()[0])
    Recorder(io.BytesIO(pickle.dumps(model))).load()
    assert file.stem in names
    assert names <= set(cartcore.__all__)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([2**60, 2**60 + 1]),
        np.array(["né", "$array"]),
        np.array(["a", "b\0"], object),
        np.array([b"a", b"\xff"], object),
        np.array([2**70, 2**71], object),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
        np.array([Decimal(1), Decimal(2)]),
        pd.Categorical(
            pd.to_datetime(["2020-01-01", "2020-01-01 00:00:00.000000001"], format="ISO8601")
        ),
        pd.Categorical(pd.to_timedelta([1, 2], "D")),
        pa.array([datetime.timedelta(-1, 5), datetime.timedelta(0, 0, 7)]).dictionary_encode(),
        pd.period_range("2020Q1", periods=2, freq="Q-MAR"),
        pd.Categorical(pd.period_range("2020-01", periods=2, freq="M")),
        pd.cut([1, 2], [0, 1.5, np.inf]),
        pd.Categorical(pd.interval_range(pd.Timestamp("2020-03-29", tz="Europe/Paris"), periods=2)),
    ],
    ids=lambda labels: repr(labels[0]),
)
def test_labels_come_back_unchanged(labels, path):
    model = DecisionTreeClassifier().fit([[0], [1]], labels)
    found = through_file(model, path).classes_
    assert (found.dtype, repr(found)) == (model.classes_.dtype, repr(model.classes_))


def test_parameters_come_back_except_code_and_folds(path):
    X, y = shop()
    inner = DecisionTreeClassifier(
        class_weight={np.True_: 2, np.False_: 1},
        categorical_features=("town",),
        max_depth=np.int64(2),
        random_state=np.random.RandomState(0),
    )
    folds = [(np.arange(40), np.arange(40, 60))]
    twin = through_file(PrunedTreeCV(inner, cv=folds).fit(X, y > 4), path)
    assert twin.cv.startswith("<not saved")
    for name in "class_weight", "categorical_features", "max_depth":
        assert getattr(twin.estimator, name) == getattr(inner, name)
    with pytest.raises((ValueError, TypeError), match=r"random_state.*not saved"):
        twin.fit(X, y > 4)


def test_a_failed_save_leaves_the_old_file(models, path, monkeypatch):
    path.write_bytes(b"old")
    fractions = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    fractions._adopt(fractions.tree_, fractions.schema_, (np.array([Fraction(1), Fraction(2)]),))
    with pytest.raises(TypeError, match="holds no Fraction"):
        save(fractions, path)
    with pytest.raises(TypeError, match="cartcore's own estimators"):
        save(path, models["regressor"].tree_)
    with pytest.raises(ValueError, match="not fitted"):
        save(DecisionTreeRegressor(), path)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(models["regressor"], path)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"old")]


def test_a_killed_save_leaves_the_old_file(models, path):
    path.write_bytes(b"old")
    killed = (
        "import os, sys; from cartcore.atomic import replacing\n"
        "with replacing(sys.argv[1]) as file: file.write(bytes(10**6)); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-P", "-c", killed, path]).returncode == 9
    assert path.read_bytes() == b"old"
    assert through_file(models["regressor"], path).get_depth() == 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows replaces no file that is open")
def test_saves_at_one_time_do_not_clear_each_other(models, path):
    with ThreadPoolExecutor(4) as pool:
        twins = list(pool.map(lambda model: through_file(model, path), [*models.values()] * 5))
    assert {repr(twin) for twin in twins} <= set(map(repr, models.values()))
    assert list(path.parent.iterdir()) == [path]


READING = Reading(
    names=["floor area", "y"],
    target="y",
    header=True,
    sep=";",
    decimal=",",
    formats={"floor area": "m²"},
    na=["-999"],
    not_na=[],
)


def test_how_the_columns_were_read_is_optional_and_checked(models, path):
    model = through_file(models["cross_validated"], path)
    assert reading_of(model) is None
    set_reading(model, READING)
    assert reading_of(through_file(model, path)) == READING
    for part in READING:
        for wrong in 7, [7], {"a": 7}:
            set_reading(model, READING | {part: wrong})
            save(model, path)
            assert try_load(path) is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_saving_keeps_links_and_permissions(models, path):
    path.touch(mode=0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    save(models["regressor"], str(link))
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert load(path).get_depth() == 4
    new, plain = path.with_name("new"), path.with_name("plain")
    save(models["regressor"], new)
    plain.touch()
    assert new.stat().st_mode == plain.stat().st_mode


def test_a_missing_folder_is_named(models, path):
    with pytest.raises(FileNotFoundError, match=r"model\.cart"):
        save(models["regressor"], path.parent / "absent" / path.name)


def test_a_later_version_is_refused_by_name(models, path):
    save(models["regressor"], path)
    members = read_members(path)
    members["model.json"] = members["model.json"].replace(b'"version": 3', b'"version": 4')
    write_members(path, members)
    with pytest.raises(ValueError, match=r"version 4.*Upgrade"):
        load(path)
    with pytest.raises(ValueError, match=r"version 4.*Upgrade"):
        DecisionTreeRegressor().__setstate__(models["regressor"].__getstate__() | {"version": 4})


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def npy_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def test_other_files_are_refused(models, path):
    save(models["regressor"], path)
    members = read_members(path)
    vast = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(vast, header)
    for write in (
        lambda: path.write_bytes(b""),
        lambda: path.write_bytes(pickle.dumps(models["regressor"])),
        lambda: write_members(path, members, zipfile.ZIP_DEFLATED),
        lambda: write_members(path, members | {"model.json": b"[" * 100_000}),
        lambda: write_members(path, members | {"tree/value.npy": vast.getvalue()}),
        lambda: write_members(path, members | {"tree/value.npy": npy_bytes(np.array([{}]))}),
    ):
        write()
        with pytest.raises(ValueError, match="not a cartcore model file"):
            load(path)


def test_cut_or_flipped_bytes_never_change_a_prediction(models, path):
    X, _ = shop()
    model, rng = models["classifier"], np.random.default_rng(0)
    save(model, path)
    whole = path.read_bytes()
    for at in rng.integers(len(whole), size=150):
        path.write_bytes(whole[:at])
        assert try_load(path) is None
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        if twin := try_load(path):  # the flip hit a part of the zip format that nothing reads
            assert np.array_equal(twin.predict_proba(X), model.predict_proba(X))


def try_load(path):
    try:
        return load(path)
    except ValueError as error:
        message = str(error)
    assert message.startswith(f"Cannot load {path}")
    return None


def alter_array(content, rng):
    array = np.load(io.BytesIO(content))
    if array.size and array.dtype.kind in "iuf" and rng.random() < 0.7:
        extremes = [np.nan, np.inf, -np.inf] if array.dtype.kind == "f" else [2**31 - 1, -(2**31)]
        value = rng.choice([-2, -1, 0, 1, rng.integers(40), rng.choice(array.ravel()), *extremes])
        array.flat[rng.integers(array.size)] = value.astype(array.dtype)
        return npy_bytes(array)
    shapes = [array[:-1], array[:0], array[::-1], array[None], array[..., :1], array.astype("U3")]
    return npy_bytes(shapes[rng.integers(len(shapes))])


def alter_document(content, rng):
    document = json.loads(content)
    slots, pending = [], [document]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            slots.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    (holder, key), (source, source_key) = (slots[i] for i in rng.integers(len(slots), size=2))
    values = [None, -1, 10**30, "", "category", [], {}, copy.deepcopy(source[source_key])]
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = values[rng.integers(len(values))]
    return json.dumps(document)


@pytest.mark.parametrize("file", TO_ALTER, ids=stored_name)
def test_an_altered_model_is_refused_or_safe_to_use(file, path):
    """The checksums are valid here, so only the checks of the state stand before the kernels."""
    members, rng, refused = read_members(file), np.random.default_rng(0), 0
    rows = rng.choice([np.nan, -1, 0, 1, 2, 3], (50, 6))
    for _ in range(200):
        name = "model.json" if rng.random() < 0.3 else rng.choice(list(members)[1:])
        alter = alter_document if name == "model.json" else alter_array
        write_members(path, members | {name: alter(members[name], rng)})
        model = try_load(path)
        if model is None:
            refused += 1
            continue
        for tree in (each.tree_ for each in getattr(model, "estimators_", [model])):
            assert (tree.children_left[tree.apply(rows[:, : tree.n_features])] == -1).all()
            assert tree.max_depth < tree.n_leaves
            assert WeakestLinks(tree).prune(np.inf).node_count == 1
    assert refused > 100


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("children_right", [4, 3, -1, -1, 0, -1, -1]),  # a cycle
        ("children_right", [4, 3, -1, -1, 7, -1, -1]),  # past the end
        ("children_right", [6, 3, -1, -1, 6, -1, -1]),  # two parents
        ("children_right", [3, 4, -1, -1, 6, -1, -1]),  # a tree, but not in preorder
        ("children_left", [1, 1, -1, -1, 5, -1, -1]),
        ("feature", [0, 1, -2, -2, 0, -2, -2]),
        ("threshold", [np.nan, 0.5, -2, -2, 2.5, -2, -2]),
        ("level_offsets", [0, 9, 0, 0, 0, 0, 0, 0]),
    ],
)
def test_pickles_are_checked_too(name, values):
    state = DecisionTreeRegressor().fit([[0], [1], [2], [3]], [0, 1, 5, 6]).__getstate__()
    arrays = state["fitted"]["tree"]
    assert arrays["children_right"].tolist() == [4, 3, -1, -1, 6, -1, -1]
    arrays[name] = np.array(values, arrays[name].dtype)
    with pytest.raises(ValueError, match="damaged"):
        DecisionTreeRegressor().__setstate__(state)
