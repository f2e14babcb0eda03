"""The published methods on their papers' data sets, or on stand-ins for those we could not get."""
