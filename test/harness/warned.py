"""The warnings of C++ code. Under `torch.ops`, older torch prints them and newer raises them."""

import pytest


@pytest.fixture
def warned(capfd, recwarn):
    """Call it for the text of those since the last call."""

    def text():
        raised = [str(warning.message) for warning in recwarn]
        recwarn.clear()
        return "\n".join([capfd.readouterr().err, *raised])

    return text
