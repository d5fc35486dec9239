"""The gRPC contract. The build generates these modules from protos/."""
