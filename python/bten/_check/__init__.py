"""Running bten beside aten: calls, their expected results, workloads and timing."""
