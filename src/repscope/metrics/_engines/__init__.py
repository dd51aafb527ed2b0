"""The ways to compute a family of metrics, in which a permutation only re-indexes what was prepared."""
