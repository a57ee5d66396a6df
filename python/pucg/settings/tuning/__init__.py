"""Every threshold and bandwidth of the engine, with its reason.

The build copies each `NAME = number` line of this folder into a C++ header, so the values must be
plain numbers.
Bandwidths are one-sided noise bandwidths, as fractions of the symbol rate.
"""

from pucg.settings.tuning.learning import *  # noqa: F403
from pucg.settings.tuning.synchronization import *  # noqa: F403
from pucg.settings.tuning.tools import *  # noqa: F403

# ---- Time. Everything is counted in outputs since the start, never from the start of a buffer.
# Outputs that share one carrier estimate, and so can be decided side by side: the widest vector.
GROUP = 16
# Outputs between the acts of the slow stages. One bit each fits a machine word.
FRAME = 64
