"""The gRPC door. It only decodes, calls the service and encodes."""
