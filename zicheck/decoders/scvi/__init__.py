"""A saved or live scvi-tools model as a decoder. PyTorch is imported only when one is opened."""

from zicheck.decoders.scvi.model import ScviDecoder, ScviModel, open_model

__all__ = ["ScviDecoder", "ScviModel", "open_model"]
