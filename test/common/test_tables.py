import pytest

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.tables import Table


def values(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    table = Table(tmp_path / "a.csv", {"row_id", "x"}.__contains__, "row_id,x")
    return [(row.integer("row_id"), row.number(table.require("x"))) for row in table.rows]


@pytest.mark.parametrize(
    "text",
    [
        "row_id,x\n1,0.5\n# a remark, with a comma\n2,-1.125\n",
        "\ufeffRow ID;X\r\n1;0,5\r\n2;-1,125",
        'row_id,x\r"1","0,5"\r"2","-1,125"\r',
        "Positions, x\n\n\tx\trow_id\n\t5e-1\t1.0\n\t\t\n\t\N{MINUS SIGN}1.125\t2\n",
        '# made today\nrow_id, x, note\n1, 0.5, "a,\nb"\nrow_id, x, note\n2, -1.125,\n',
        "row_id,x,note\n1,0.5,a\n2,-1.125,b\n3,7",
    ],
)
def test_a_table_saved_another_way_gives_the_same_values(tmp_path, text):
    assert values(tmp_path, text) == [(1, 0.5), (2, -1.125)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("row_id;x\n1;1,125\n", "line 2: x is '1,125', which may have a thousands separator"),
        ("row_id;x\n1;0,5\n2;1.125\n", "line 3: x is '1.125', which may have a thousands separator"),
        ("row_id;x\n1.000;5\n", "thousands separator"),
        ("row_id,x\n1,0,5\n", "line 2: 3 cells under 2 columns"),
        ("row_id,x\n1,nan\n", "not a number"),
        ("row_id,x\n1.5,1\n", "not a whole number"),
        ('row_id,x\n1,"2\n3,4\n', "quote"),
        ("row_id,x,X\n1,2,3\n", "two columns 'x'"),
        ("row_id,y\n1,2\n", "no column 'x'"),
        ("1,2\n", "no header row"),
        ("row_id,x\n#REF!,1\n", "line 2: row_id is '#REF!'"),
        ("row_id,x\n1,\0\n", "damaged"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"a.csv.*{cause}"):
        values(tmp_path, text)
