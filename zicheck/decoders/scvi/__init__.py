"""A saved or live scvi-tools model as a decoder. PyTorch is imported only when one is opened."""

from zicheck.decoders.scvi.model import Bound, ScviModel, open_model

__all__ = ["Bound", "ScviModel", "open_model"]
