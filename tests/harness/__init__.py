"""What the Python tests share. `make test` builds the programs and the images first."""

from .demo import Demo
from .guest import as_root, find, in_terminal, output, start_as_root
from .machine import DESKGATE, PATIENCE_SECONDS, ROOT, eventually, processes, run_unshared
from .manager import FILES, PROFILE, Manager, make_certificate

__all__ = [
    "DESKGATE",
    "FILES",
    "PATIENCE_SECONDS",
    "PROFILE",
    "ROOT",
    "Demo",
    "Manager",
    "as_root",
    "eventually",
    "find",
    "in_terminal",
    "make_certificate",
    "output",
    "processes",
    "run_unshared",
    "start_as_root",
]
