"""Every call that a client can make, written once for both clients."""
