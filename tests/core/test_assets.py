import pytest

from actr.core.assets import sanitize_asset_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [("../old crate.001", "old_crate_001"), ("Crate_LOD0", "Crate"), ("...", "Prop"), ("é" * 30, "é" * 20)],
)
def test_sanitize_asset_name_returns_safe_file_name(name, expected):
    assert sanitize_asset_name(name) == expected
