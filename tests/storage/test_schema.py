"""The schema says what the classes are, and migrations bring older files up to it."""

import dataclasses
import importlib
import inspect
import pkgutil

import numpy as np
import pytest

import bellmark as bm
from bellmark.learning.estimates import Estimates
from bellmark.learning.linear.feature_set import FeatureSet
from bellmark.states.labels import Labels
from bellmark.storage.archive import VERSION, write_archive
from bellmark.storage.migrations.records import MIGRATIONS, Record, from_format
from bellmark.storage.schema import SCHEMA, maker_of, tag_of

REMEDY = "Change storage/schema.py, and add a migration if older files would differ."


@pytest.mark.parametrize("tag", SCHEMA)
def test_a_saved_class_has_the_fields_that_the_schema_lists(tag):
    maker, fields = maker_of(tag), SCHEMA[tag].fields.split()
    if inspect.isclass(maker):
        assert tag_of(maker) == tag, REMEDY
        assert fields == ["*"] or {*fields} == {*inspect.signature(maker).parameters}, REMEDY
    else:
        inspect.signature(maker).bind(**dict.fromkeys(fields))


def test_everything_that_a_result_may_hold_has_a_tag():
    for module in pkgutil.walk_packages(bm.__path__, "bellmark."):
        if module.name.split(".")[1] in ("learning", "offline", "problems", "model"):
            importlib.import_module(module.name)
    kinds = [Estimates, bm.Policy, bm.Learner, FeatureSet, Labels, bm.Evaluation]
    for kind in kinds:
        kinds += kind.__subclasses__()
    kinds += filter(dataclasses.is_dataclass, (getattr(bm, name) for name in bm.__all__))
    own = {k for k in kinds if k.__module__.startswith("bellmark.") and k.__name__[0] != "_"}
    assert [k for k in own if not inspect.isabstract(k) and not tag_of(k)] == [], REMEDY


def test_a_migration_may_rename_replace_and_drop(tmp_path, monkeypatch):
    for tag in "Span", "Ends", "Unused":
        monkeypatch.setitem(MIGRATIONS, (VERSION - 1, tag), [])

    @from_format(VERSION - 1, "Ends")
    def unpack(ends):
        return ends["both"].tolist()

    @from_format(VERSION - 1, "Span")
    def to_interval(span):
        assert isinstance(span.fields.pop("note"), Record)
        span.tag = "Interval"
        span.rename(middle="estimate")
        span["low"], span["high"] = span.fields.pop("ends")

    objects = [
        {"type": "Unused", "fields": {}},
        {"type": "Ends", "fields": {"both": {"array": 0}}},
        {"type": "Span", "fields": {"middle": 2, "ends": {"object": 1}, "note": {"object": 0}}},
    ]
    manifest = {"version": VERSION - 1, "objects": objects, "value": {"object": 2}}
    write_archive(tmp_path / "old", manifest, [np.array([1.0, 4.0])])
    assert bm.load(tmp_path / "old") == bm.Interval(2, 1, 4)
