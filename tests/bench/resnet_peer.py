"""torchvision's ResNet-50 in training, as torch_peer.py times its models: channels last, on a heap
that keeps its pages, and with the batch in memory.

    resnet_peer.py THREADS
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import torch
import torchvision

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(os.environ["PS_TEST_DATA"], "..", "peers")))
import torch_peer  # noqa: E402

BATCH = 8


def main() -> None:
    torch_peer.keep_heap_pages()
    torch.manual_seed(0)
    torch.set_num_threads(int(sys.argv[1]))
    model = torchvision.models.resnet50().to(memory_format=torch_peer.NHWC)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    images = torch.randn(BATCH, 3, 224, 224).contiguous(memory_format=torch_peer.NHWC)
    labels = torch.randint(1000, (BATCH,))

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        return BATCH / (time.perf_counter() - start)

    rates = [step() for _ in range(7)]
    print(json.dumps({"records_per_second": statistics.median(rates[2:])}))


if __name__ == "__main__":
    main()
