"""Keeps a loop that overwrites a buffer apart from one that reads other elements of it.

Inductor's scheduler gives a buffer a new name at each write. Before it fuses a write with an
earlier reader it compares their positions, but it looks for the reads under the first name only.
After one write it finds none, so `x.add_(x.flip(0))` reads rows that it has already stored.
"""

from typing import Any

from torch._inductor.dependencies import MemoryDep, WeakDep


def reads_only_where_it_writes(scheduler: Any, dependency: Any, reader: Any, writer: Any) -> bool:
    """The scheduler's own comparison, for the reads under every later name of the buffer."""
    first_names = scheduler.mutation_real_name
    written = dependency.mutating_buf
    write = next(write for write in writer.read_writes.writes if write.name == written)
    return all(
        isinstance(read, MemoryDep) and (read.index, read.size) == (write.index, write.size)
        for read in reader.read_writes.reads
        if not isinstance(read, WeakDep) and first_names.get(read.name) == first_names[written]
    )
