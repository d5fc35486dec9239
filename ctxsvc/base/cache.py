"""A least-recently-used cache bounded in bytes."""

from ctxsvc._core.cache import ByteCache as ByteCache
