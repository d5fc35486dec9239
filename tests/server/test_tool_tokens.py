import json
import subprocess
import sys

import pytest

import ctxsvc
from tests.tools.catalogs import MODELS, body_of, say, whole_names


def asking(format):
    return body_of(format, [say(format, "Archive the glacier.")])


@pytest.mark.parametrize("format", MODELS)
def test_a_client_chooses_and_searches_as_the_functions_do(either_client, format):
    body = asking(format)
    fitted = either_client.fit(body, tool_tokens=2000)
    assert fitted.body == ctxsvc.fit(body, tool_tokens=2000).body != body
    assert either_client.fit(body).body == body
    assert either_client.search_tools(body, "kennel") == ctxsvc.search_tools(body, "kennel")


def test_a_budget_of_nothing_is_not_taken_for_unset(client):
    assert len(whole_names(client.fit(asking("openai_chat"), tool_tokens=0).body)) == 1


def test_the_command_takes_it():
    body = asking("openai_chat")
    command = [sys.executable, "-m", "ctxsvc", "fit", "-", "--tool-tokens", "2000"]
    done = subprocess.run(
        command, input=json.dumps(body), capture_output=True, text=True, check=True
    )
    assert json.loads(done.stdout) == ctxsvc.fit(body, tool_tokens=2000).body
