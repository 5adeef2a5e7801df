"""The failures that users are expected to meet. Any other exception is a bug in codesign."""


class CodesignError(Exception):
    """Bad input or an impossible request. The message names the place and the remedy."""


class InfeasibleError(CodesignError):
    """This design cannot run this network. A sweep records the reason and goes on."""


class ProgramError(CodesignError):
    """A program breaks a rule of the machine: a missing wait, a deadlock, an address out of range."""


class CodesignWarning(UserWarning):
    """Something was assumed, or is probably not what the user meant."""
