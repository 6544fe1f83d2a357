"""record_losses.py SCRIPT ARGUMENT...: runs a PyTorch script, and then prints every step's loss.

The losses are the tensors on which the script calls backward(), as one line of JSON.
"""

import json
import runpy
import sys
from pathlib import Path
from unittest import mock

import torch


def main() -> None:
    losses: list[float] = []
    backward = torch.Tensor.backward

    def record(loss: torch.Tensor) -> None:
        losses.append(loss.item())
        backward(loss)

    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    with mock.patch.object(torch.Tensor, "backward", record):
        runpy.run_path(sys.argv[0], run_name="__main__")
    print(json.dumps(losses))


if __name__ == "__main__":
    main()
