"""Results on their way in and out: bundles, and one reader for each other tool."""
