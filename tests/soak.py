"""`make soak` runs the tests marked `soak` at full size, and those marked `timed` at all."""

import os

IS_SOAK = os.environ.get("CTXSVC_SOAK") == "1"
