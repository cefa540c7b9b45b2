"""Two samples compared with no model: the sample test, and what differs between them."""
