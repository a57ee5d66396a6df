"""gr-pucg for flowgraphs: every name of the `pucg` package, and the blocks."""

from pucg import *  # noqa: F403
from pucg.blocks import *  # noqa: F403
