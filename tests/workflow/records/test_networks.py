"""Records share a network that was validated before, and each is still verified whole."""

import json

import pytest
from benchbook.workflow.records.identity import content_id
from benchbook.workflow.records.store import encode_record, parse_record
from showing import make_network_record


def text(seconds=1.0, **changes):
    return encode_record(make_network_record("e", 3, 1, seconds, **changes))[1]


def sealed(data):
    data = {key: value for key, value in data.items() if key != "id"}
    return json.dumps({"id": content_id(data), **data}).encode()


def test_records_of_one_network_share_its_definition():
    first, second, other = map(parse_record, [text(1.0), text(2.0), text(layer="fc9")])
    assert second.cell.problem is first.cell.problem != other.cell.problem
    assert second.changed(id="") == make_network_record("e", 3, 1, 2.0)


@pytest.mark.parametrize("edit", [(b'"batch": 3', b'"batch": 4'), (b'"fc2"', b'"fc3"'), (b'"me"', b'"you"')])
def test_an_edit_still_shows(edit):
    parse_record(text())
    with pytest.raises(ValueError, match="does not match its ID"):
        parse_record(text().replace(*edit, 1))


def test_a_fault_in_a_network_is_named_by_its_place_in_the_record():
    data = json.loads(text())
    data["cell"]["problem"]["layers"][0]["op"] = "nonsense"
    with pytest.raises(ValueError, match=r"^cell\..*problem\.network\.layers\.0\.op: "):
        parse_record(sealed(data))


@pytest.mark.parametrize("order", [1, -1])
def test_a_definition_elsewhere_in_the_file_is_not_taken_for_the_cells(order):
    decoy, true = (json.loads(text(layer=f"{name}{order}")) for name in ("decoy", "true"))
    odd = sealed({"extra": {"problem": decoy["cell"]["problem"]}} | true)
    names = [parse_record(each).cell.problem.layers[0].name for each in [odd, sealed(decoy)][::order]]
    assert names == [f"true{order}", f"decoy{order}"][::order]
