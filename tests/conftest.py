from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the public data sets and trained models in ../shared")
    return folder


@pytest.fixture(scope="session")
def sample_data():
    return ROOT / "sample_data"
