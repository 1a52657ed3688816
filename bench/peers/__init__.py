"""Every operator beside the other ways to do its job, and beside the memory limit."""
