from pliant import Error


class ModuleError(Error, RuntimeError):
    """The module fails in plain PyTorch. Its own exception is the cause of this one."""


class ConversionError(Error, RuntimeError):
    """The module runs in PyTorch, but no faithful engine could be made of it."""
