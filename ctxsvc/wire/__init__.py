"""Conversions between library values and protobuf, shared by the server and the clients."""
