"""PyTorch, which only baselines need."""

from typing import Any

from academy.errors import AcademyError


def import_torch() -> Any:
    """PyTorch, with TF32 off."""
    try:
        import torch
    except ImportError:
        raise AcademyError("This baseline is PyTorch's: run `pip install torch`.") from None
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch
