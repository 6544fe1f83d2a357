"""Trains a PyTorch model against ps-serve, through libps and ctypes.

    worker = pskit.Worker(model, "head:2222")
    for lease in worker:                          # in place of the loop over batches
        loss = criterion(model(x[lease.records]), y[lease.records])
        worker.report(loss)                       # in place of backward() and the optimizer

    ps-serve --key-file job.key --listen :2222 --workers 2 --records 50000 --optimizer adam

The first worker's model gives the initial weights, and after training every worker's model has the
final weights. An Embedding or EmbeddingBag with sparse=True becomes an embedding table on the
parameter servers, and accepts any 64-bit id. Set PSKIT_LIBRARY to the path of libps.so, unless
pkg-config can find pskit.
"""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

OVER, TO_TRAIN, TO_SCORE, TO_KEEP, NOT_YET = range(5)
PART_ROWS = 1 << 16
ROWS = [c_void_p, c_int, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p]
SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "new": (c_void_p, [c_char_p, c_char_p, c_void_p]),
    "free": (None, [c_void_p]),
    "configure": (c_int, [c_void_p, c_char_p, c_char_p, c_void_p]),
    "add_tensor": (c_int, [c_void_p, c_char_p, c_size_t, c_void_p, c_void_p, c_void_p]),
    "add_statistic": (
        c_int,
        [c_void_p, c_char_p, c_size_t, c_void_p, c_void_p, c_double, c_void_p],
    ),
    "add_table": (c_int, [c_void_p, c_char_p, c_size_t, c_double, c_void_p]),
    "set_rows": (c_int, ROWS),
    "lease": (c_int, [c_void_p, c_int, c_void_p]),
    "records": (POINTER(c_uint64), [c_void_p, c_void_p]),
    "version": (c_uint64, [c_void_p]),
    "epoch": (c_uint64, [c_void_p]),
    "pull": (c_int, [c_void_p, c_int, c_void_p, c_size_t, c_void_p]),
    "push": (c_int, [c_void_p, c_int, c_void_p, c_size_t, c_void_p]),
    "pull_rows": (c_int, ROWS),
    "push_rows": (c_int, ROWS),
    "report": (c_int, [c_void_p, c_double, c_int64, c_void_p]),
}


class Error(Exception):
    """An error from libps. Exit with `status`, so that schedulers retry a timeout."""

    status = 1


class Failure(ctypes.Structure):
    _fields_ = [("kind", c_int), ("text", ctypes.c_char * 1536)]


@dataclass
class Lease:
    records: Tensor  # indices below --records in training, and below --valid-records otherwise
    training: bool
    version: int  # the global step
    epoch: int


def load_library() -> ctypes.CDLL:
    path = os.environ.get("PSKIT_LIBRARY")
    if not path:
        folder = subprocess.check_output(["pkg-config", "--variable=libdir", "pskit"], text=True)
        path = f"{folder.strip()}/pskit/libps.so"
    library = ctypes.CDLL(path)
    for name, (result, arguments) in SIGNATURES.items():
        function = getattr(library, f"ps_session_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def plain(tensor: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    return tensor.detach().to("cpu", dtype).contiguous()


def is_table(module: nn.Module) -> bool:
    kinds = (nn.Embedding, nn.EmbeddingBag)
    return isinstance(module, kinds) and module.sparse and module.weight.requires_grad


class Worker:
    """Options are those of ps_session_configure(3), such as wait="30s"."""

    def __init__(
        self, model: nn.Module, address: str, key_file: str | None = None, **options: str
    ) -> None:
        self.model, self.library, self.failure = model, load_library(), Failure()
        path = os.fsencode(key_file) if key_file else None
        self.session = self.library.ps_session_new(
            address.encode(), path, ctypes.byref(self.failure)
        )
        if not self.session:
            raise Error(self.failure.text.decode(errors="replace"))
        for name, value in ({"arithmetic": f"PyTorch {torch.__version__}"} | options).items():
            self.call("configure", name.encode(), value.encode())
        self.has_final_weights = False
        self.kind = OVER
        self.used: list[tuple[int, Tensor, Tensor, Tensor]] = []  # (table, ids, keys, rows)
        self.tables: list[Any] = []
        for name, module in model.named_modules():
            if is_table(module):
                self.add_table(f"{name}.weight".lstrip("."), module)
        rows = [id(table.weight) for table in self.tables]
        if sum(id(p) in rows for _, p in model.named_parameters(remove_duplicate=False)) > len(
            set(rows)
        ):
            raise Error("a sparse embedding's weight is tied to another; give it sparse=False")
        weights = {n: p for n, p in model.named_parameters() if id(p) not in rows}
        saved = model.state_dict()
        buffers = {n: b for n, b in model.named_buffers() if n in saved and b.is_floating_point()}
        self.tensors = {n: t for n, t in (weights | buffers).items() if t.numel() > 0}
        self.buffer_names = set(buffers)
        for name, tensor in self.tensors.items():
            values, sizes = plain(tensor), (c_size_t * tensor.dim())(*tensor.shape)
            declared = (name.encode(), tensor.dim(), sizes, values.data_ptr())
            # A buffer, such as batch norm's running mean, is averaged over the workers.
            if name in buffers:
                self.call("add_statistic", *declared, 1.0)
            elif not tensor.requires_grad:
                self.call("add_statistic", *declared, 0.0)
            else:
                self.call("add_tensor", *declared)

    def call(self, name: str, *arguments: object) -> int:
        function = getattr(self.library, f"ps_session_{name}")
        result = int(function(self.session, *arguments, ctypes.byref(self.failure)))
        if result < 0:
            error = Error(self.failure.text.decode(errors="replace"))
            error.status = self.library.ps_exit_status(ctypes.byref(self.failure))
            raise error
        return result

    def call_on_rows(self, name: str, table: int, keys: Tensor, rows: Tensor) -> int:
        return self.call(name, table, keys.data_ptr(), keys.numel(), rows.data_ptr(), rows.numel())

    def add_table(self, name: str, module: nn.Embedding | nn.EmbeddingBag) -> None:
        if module.max_norm is not None or module.scale_grad_by_freq:
            raise Error(f"{name}: a table has no max_norm or scale_grad_by_freq")
        if isinstance(module, nn.EmbeddingBag) and module.padding_idx is not None:
            raise Error(f"{name}: an EmbeddingBag's table has no padding_idx")
        rows = plain(module.weight)
        spread = float(rows.square().mean().sqrt()) * 3**0.5  # init range of new ids
        table = self.call("add_table", name.encode(), rows.shape[1], spread)
        self.call_on_rows("set_rows", table, torch.arange(len(rows)), rows)
        self.tables.append(module)

    def rows_of(self, table: int, ids: Tensor) -> Tensor:
        """Pulls rows. A repeated lookup reuses them, so its ids count once towards admission."""
        keys = plain(ids, torch.int64).flatten().clone()
        for used_table, used_ids, used_keys, rows in self.used:
            is_same_place = used_table == table and used_ids.data_ptr() == ids.data_ptr()
            if is_same_place and torch.equal(used_keys, keys):
                return rows
        rows = torch.empty(len(keys), self.tables[table].weight.shape[1], dtype=torch.float32)
        self.call_on_rows("pull_rows", table, keys, rows)
        self.used.append((table, ids, keys, rows.requires_grad_()))
        return rows

    def look_up(
        self,
        table: int,
        ids: Tensor,
        offsets: Tensor | None = None,
        per_sample_weights: Tensor | None = None,
    ) -> Tensor:
        module = self.tables[table]
        rows = self.rows_of(table, ids).to(module.weight)
        if isinstance(module, nn.Embedding):
            return rows.view(*ids.shape, rows.shape[1])
        places = torch.arange(len(rows), device=ids.device).view(ids.shape)
        return functional.embedding_bag(
            places,
            rows,
            offsets,
            mode=module.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=module.include_last_offset,
        )

    def pull(self) -> bool:
        """Pulls the dense weights. Returns False if the lease has been revoked."""
        for number, tensor in enumerate(self.tensors.values()):
            values = torch.empty(tensor.shape, dtype=torch.float32)
            if not self.call("pull", number, values.data_ptr(), values.numel()):
                return False
            tensor.data.copy_(values)
            tensor.grad = None
        return True

    def pull_tables(self) -> bool:
        for table, module in enumerate(self.tables):
            for part, keys in zip(
                module.weight.data.split(PART_ROWS),
                torch.arange(len(module.weight)).split(PART_ROWS),
                strict=True,
            ):
                rows = torch.empty(part.shape, dtype=torch.float32)
                if not self.call_on_rows("pull_rows", table, keys, rows):
                    return False
                part.copy_(rows)
        return True

    def lease(self) -> Lease:
        count = c_size_t()
        numbers = self.library.ps_session_records(self.session, ctypes.byref(count))
        return Lease(
            torch.tensor(numbers[: count.value], dtype=torch.int64),
            self.kind == TO_TRAIN,
            self.library.ps_session_version(self.session),
            self.library.ps_session_epoch(self.session),
        )

    def __iter__(self) -> Iterator[Lease]:
        """Yields each batch's lease, after pulling the model's weights, until the job is done."""
        had_gradients = torch.is_grad_enabled()
        for table, module in enumerate(self.tables):
            module.forward = partial(self.look_up, table)
        try:
            # A short timeout lets Python handle Ctrl-C.
            while (kind := self.call("lease", 200)) != OVER:
                self.kind = kind
                self.used.clear()
                if kind == TO_KEEP:
                    self.has_final_weights = self.pull() and self.pull_tables()
                elif kind != NOT_YET and self.pull():
                    self.model.train(kind == TO_TRAIN)
                    torch.set_grad_enabled(kind == TO_TRAIN)
                    yield self.lease()
                elif kind != NOT_YET:
                    self.call("report", 0.0, -1)
        finally:
            torch.set_grad_enabled(had_gradients)
            for module in self.tables:
                del module.forward
            self.library.ps_session_free(self.session)
            self.session = None

    def push(self) -> None:
        for number, (name, tensor) in enumerate(self.tensors.items()):
            value = tensor if name in self.buffer_names else tensor.grad
            if value is not None:
                floats = plain(value.to_dense())
                self.call("push", number, floats.data_ptr(), floats.numel())
        if any(table.weight.grad is not None for table in self.tables):
            raise Error("a sparse embedding's weight was used directly; give it sparse=False")
        for table, _, keys, rows in self.used:
            if rows.grad is not None:
                if (padding := self.tables[table].padding_idx) is not None:
                    rows.grad[keys == padding] = 0  # still pushed, so the row is not evicted
                self.call_on_rows("push_rows", table, keys, plain(rows.grad))

    def report(self, loss: Tensor, right: int = -1) -> None:
        """Ends a lease with its mean loss and, optionally, the number of correct predictions."""
        if self.kind == TO_TRAIN:
            torch.autograd.backward(loss)
            self.push()
        self.call("report", float(loss.detach()), int(right))
