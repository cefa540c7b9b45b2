"""The one estimate to quote, and the measurements that disagree with it."""
