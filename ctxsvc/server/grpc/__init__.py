"""The gRPC transport. It only decodes, calls the service and encodes."""
