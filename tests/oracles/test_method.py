"""In f32, rhetor picks the tokens that the plain method picks in PyTorch."""

from completion import disagreements
from conftest import SMALL_MODEL
from service import Service


def test_same_tokens_as_the_plain_method():
    with Service("--precision=f32", SMALL_MODEL) as service:
        assert disagreements(service, ["He missed the last bus home,"]) == 0
