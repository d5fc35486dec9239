"""A proxy between any client and one provider, which fits each request on its way.

`relay` moves the bytes, and `attempts` decides what to send, from what `callers` holds of each key.
"""
