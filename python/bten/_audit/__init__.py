"""Running a program's own operator calls on both aten and bten, and reporting how they compare."""
