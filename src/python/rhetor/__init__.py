"""Parse the rhetorical structure of text, steer a language model by it, and restore punctuation."""

import os

from rhetor._rhetor import __version__
from rhetor.errors import BusyError, InvalidError, LoadError, RhetorError
from rhetor.models import Parser, Punctuator, Writer
from rhetor.tree import Edu, Node, Signal, Tree

# candle's own thread pool spins while idle, on the cores that the kernels need.
os.environ.setdefault("CANDLE_NUM_THREADS", "1")

__all__ = [
    "BusyError",
    "Edu",
    "InvalidError",
    "LoadError",
    "Node",
    "Parser",
    "Punctuator",
    "RhetorError",
    "Signal",
    "Tree",
    "Writer",
    "__version__",
]
