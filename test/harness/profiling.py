"""What a call did, as torch's profiler saw it."""

from torch.profiler import ProfilerActivity, profile


def _events(run):
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        run()
    return profiler.profiler.kineto_results.events()


def bten_operators_called(run):
    """Their names, with the writing forms under those of the functional ones."""
    names = (event.name() for event in _events(run))
    ours = (name.removeprefix("bten::") for name in names if name.startswith("bten::"))
    return {name.removeprefix("_write_").removesuffix("_") for name in ours}


def largest_allocation(run):
    """In bytes."""
    return max((event.nbytes() for event in _events(run)), default=0)
