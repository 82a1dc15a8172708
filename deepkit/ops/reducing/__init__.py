"""Ops that look along an axis: sums, statistics, running totals, sorting and counting."""
