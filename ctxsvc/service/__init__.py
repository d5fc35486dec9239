"""Every operation, in plain values. A transport decodes a request, calls one of these and encodes.

An operation takes a `Call` first. It checks the call's permission, takes the locks that it needs,
chooses between the event loop and a thread, and starts the jobs that follow a write. A message is
the bytes of a JSON object throughout.
"""
