import pytest

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.yaml_files import read_yaml


def read(tmp_path, text):
    (tmp_path / "a.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_yaml(tmp_path / "a.yaml")


def test_numbers_are_read_as_people_mean_them(tmp_path):
    values = read(tmp_path, "[28e9, 1.5E-3, -.5, 010, 08, 1_000, '28e9', 1:30, 2024-01-02, true, ~]")
    assert values == [28e9, 0.0015, -0.5, 10, 8, 1000, "28e9", "1:30", "2024-01-02", True, None]


def test_windows_files_merges_and_empty_files(tmp_path):
    assert read(tmp_path, "\ufeffa: &a {x: 1, y: 2}\r\nb: {<<: *a, y: 3}\r\n")["b"] == {"x": 1, "y": 3}
    assert read(tmp_path, "# nothing\n") is None


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a:\n  b: 1\n  b: 2\n", "line 3: 'b' is also set on line 2"),
        ("a:\n\tb: 1\n", "line 2.*not tabs"),
        ("a: [1, 2\nb: 3\n", "line 2"),
        ("a: 1\n---\nb: 2\n", "single document"),
        ("a: !!python/object/apply:os.getcwd []", "line 1.*constructor"),
        ("a: !!int x", "does not fit"),
        ("a: &a [*a]", "contains itself"),
        (b"a: caf\xe9\n", "UTF-8"),
        pytest.param("[" * 100_000, "nesting", id="very deep"),
        pytest.param("[" * 40 + "]" * 40, "nesting: 33 is over the limit", id="deep"),
        pytest.param(CHAIN, "nesting: 33 is over the limit", id="deep through aliases"),
        pytest.param(LAUGHS, "aliases expanded.*over the limit", id="wide through aliases"),
        pytest.param("#" * 300_000, "over the limit of 262,144 bytes", id="long"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"a.yaml.*{cause}"):
        read(tmp_path, text)
