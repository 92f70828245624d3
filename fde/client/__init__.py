"""The HTTP client. Importing it does not import torch."""

from fde.client.client import Client
from fde.client.remote import Comparison, RemoteEstimate

__all__ = ["Client", "Comparison", "RemoteEstimate"]
