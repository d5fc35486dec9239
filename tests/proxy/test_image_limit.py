"""The proxy holds a request to its model's number of images, though it has no budget."""

import json

from tests.history.test_image_limit import CLAUDE, rows_with_images, screenshots
from tests.proxy.running import Proxy


def test_the_oldest_screenshots_go(provider, account, auth):
    with Proxy(provider.url) as proxy:
        for count in (100, 104, 105):
            body = {"model": CLAUDE, "max_tokens": 100, "messages": screenshots(count)}
            proxy.call("/v1/messages", body, headers=auth)
    sent = [rows_with_images(json.loads(each.body)["messages"]) for each in account.received]
    assert sent == [[*range(2, 201, 2)], [*range(102, 209, 2)], [*range(102, 211, 2)]]
