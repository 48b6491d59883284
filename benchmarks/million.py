"""The searches of `large_trees` in a million files, which is past the limit of a tree whose changes are followed."""

from large_trees import searches
from measure import smallest

if __name__ == "__main__":
    searches(smallest(1_000_000))
