from tests.outputs.conftest import awkward, checked

__all__ = ["awkward", "checked"]
