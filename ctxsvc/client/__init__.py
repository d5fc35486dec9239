"""`Client` and `AsyncClient`.

Each call is written once, in `calls/`, as a generator that yields requests and is sent replies.
`blocking` and `awaitable` turn it into a method of either client.
"""
