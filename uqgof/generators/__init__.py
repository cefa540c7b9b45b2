"""Several generators side by side: which is closest to held-out data, and which copies its training events."""
