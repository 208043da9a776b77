"""One region of some events under one variation, as the store gives it."""

from sigsift.analysis.plan import Plan, Side
from sigsift.cleanup import scratch_folder
from sigsift.reading.store import read_store
from sigsift.tasks.workers import Workers


def read_region(source, variation=None, region=None):
    sides = (Side("tried", "up", variation),) if variation else ()
    regions = {"control": region} if region else {}
    plan = Plan(source.analysis, keyed=True, control_regions=regions, sides=sides)
    with scratch_folder() as scratch:
        (part,) = read_store(plan, source, scratch, Workers(1)).simulation
        return part.in_region(len(regions), sides[0].key if sides else None)
