import io
import json
import zipfile

import numpy as np
import onnx
import pytest
from onnx.external_data_helper import set_external_data
from synthetic import street_site

from beam_tracking_ros import api
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.model.model import SHIPPED, shipped_models


def rewritten(model, folder, member, change):
    with (
        zipfile.ZipFile(model) as source,
        zipfile.ZipFile(folder / "m.beam", "w", zipfile.ZIP_DEFLATED) as copy,
    ):
        for name in source.namelist():
            copy.writestr(name, change(source.read(name)) if name == member else source.read(name))
    return folder / "m.beam"


def pickled(_):
    np.save(buffer := io.BytesIO(), np.array([{"a": 1}], object), allow_pickle=True)
    return buffer.getvalue()


def with_outside_weights(graph):
    model = onnx.load_from_string(graph)
    set_external_data(model.graph.initializer[0], "weights.bin")
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("card.json", lambda text: json.dumps(json.loads(text) | {"format": 99}), "newer format 99"),
        ("card.json", lambda text: text[:50], "damaged"),
        ("update.onnx", lambda graph: graph[:500], "damaged"),
        ("update.onnx", with_outside_weights, "refers to other files"),
        ("loss_table.npy", pickled, "damaged"),
        ("sites/0/losses.npy", lambda content: content[:-10], "damaged"),
        ("sites/0/losses.npy", lambda content: content.replace(b"), }", b",   ", 1), "damaged"),
        (
            "sites/0/losses.npy",
            lambda content: content.replace(b"), }" + b" " * 22, b"9" * 22 + b"), }"),
            "damaged",
        ),
        ("loss_table.npy", lambda _: bytes(410_000_000), "over the limit"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(tmp_path, street_model, member, change, cause):
    with pytest.raises(InputError, match=cause):
        api.load_model(rewritten(street_model, tmp_path, member, change))


def test_a_truncated_or_missing_model_is_refused(tmp_path, street_model):
    (tmp_path / "half.beam").write_bytes(street_model.read_bytes()[:50_000])
    with pytest.raises(InputError, match=r"half\.beam is damaged"):
        api.load_model(tmp_path / "half.beam")
    with pytest.raises(InputError, match=r"no such file.*canyon"):
        api.load_model("canion")


def test_a_codebook_of_another_size_is_refused(street_model):
    with pytest.raises(InputError, match="32 beams, but this radio has 64"):
        api.load_model(street_model).codebook_at(street_site(codebook=Codebook(beams=64)))


@pytest.mark.parametrize("name", ["canyon", "roundabout", "roadside"])
def test_shipped_models_are_small_simulated_and_nowhere_on_earth(name):
    assert name in shipped_models()
    assert (SHIPPED / f"{name}.beam").stat().st_size < 2_000_000
    card = api.load_model(name).card
    assert card.training["simulated"]
    assert [site.base_station for site in (card.site, *card.sites)] == [None] * (1 + len(card.sites))


def test_a_model_keeps_the_order_in_which_it_learnt_angles_from_0_to_360():
    typed = Codebook(kind="listed", beams=4, angles=(5.8, 6.1, 0.2, 0.5))
    site = street_site(codebook=typed)
    assert api.load_model("none").codebook_at(site).ranks.tolist() == [0, 1, 2, 3]
    older = api.load_model("none")
    older.card = older.card.model_copy(update={"codebook": typed})
    assert older.codebook_at(site).ranks.tolist() == [2, 3, 0, 1]
