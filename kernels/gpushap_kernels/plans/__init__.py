"""Host-side plans: everything that can be worked out before a row is seen. Both back ends run them."""
