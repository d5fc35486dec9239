"""Tokens and certificates that change while the server runs, and probes beside TLS."""

import json
import os
import re
import signal
import ssl
from collections import defaultdict
from pathlib import Path

import httpx
import pytest
import trustme
import yaml

import ctxsvc
from ctxsvc.server.refusals import LINES_A_MINUTE, RefusalLog
from ctxsvc.server.token_file import add_token, revoke_token
from ctxsvc.testing import Server
from ctxsvc.wire.rpcs import RPCS
from tests.server.probes import eventually, free_address, user
from tests.server.test_workers import command

NOW = 1_800_000_000
CALL = RPCS["ShouldCompress"].path


def logged(text, event):
    return [
        line
        for line in map(json.loads, filter(_is_json, text.split("\n")))
        if line["event"] == event
    ]


def _is_json(line):
    return line.startswith("{") and line.endswith("}")


def reload(server, event):
    before = len(logged(server.log, event))
    os.kill(server.pid, signal.SIGHUP)
    eventually(lambda: len(logged(server.log, event)) > before)


def is_accepted(server, token=None, **options):
    with server.client(token=token, **options) as client:
        try:
            return client.should_compress(999)
        except (ctxsvc.Unauthenticated, ctxsvc.Unavailable, ctxsvc.DeadlineExceeded):
            return False


def test_tokens_expire_and_are_revoked_and_added_without_a_restart(tmp_path):
    file = tmp_path / "tokens.toml"
    brief = add_token(file, "acme", "write", label="brief", expires=NOW + 60)
    laptop = add_token(file, "acme", "write", label="laptop")
    with Server(now=NOW, tokens=file) as server, server.client(token=laptop) as client:
        assert is_accepted(server, brief)
        server.clock.advance(60)
        assert not is_accepted(server, brief)
        [line] = logged(server.log, "refused")
        assert (line["token"], line["reason"]) == ("brief", "UNAUTHENTICATED")
        assert "127.0.0.1" in line["peer"] and brief not in server.log

        client.session("s").append([user("Before.")])
        events, stream = client.session("s").watch(), client.session("s").stream()
        assert next(events).kind == "appended" and stream.select().kept == [0]
        revoke_token(file, "laptop")
        new = add_token(file, "acme", "write", label="new")
        reload(server, "reloaded the tokens")
        assert is_accepted(server, new) and not is_accepted(server, laptop)
        with server.client(token=new) as other:
            other.session("s").append([user("After.")])
        for use_of_an_open_stream in (lambda: next(events), stream.select):
            with pytest.raises(ctxsvc.Unauthenticated):
                use_of_an_open_stream()
        stream.close()

        whole = file.read_text()
        file.write_text("[[token")
        reload(server, "kept the earlier tokens")
        assert is_accepted(server, new)
        file.write_text(whole)
        for label in ("brief", "new"):
            revoke_token(file, label)
        reload(server, "reloaded the tokens")
        assert not is_accepted(server, new)


def test_certificates_are_replaced_on_both_transports_and_probes_need_none(tmp_path):
    def install(authority):
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(files["tls_cert"])
        issued.private_key_pem.write_to_path(files["tls_key"])
        authority.cert_pem.write_to_path(files["tls_client_ca"])

    def transports_open_to(trusted, holder):
        issued = holder.issue_cert("127.0.0.1")
        trusted.cert_pem.write_to_path(ca := tmp_path / "trusted")
        issued.cert_chain_pems[0].write_to_path(cert := tmp_path / "own")
        issued.private_key_pem.write_to_path(key := tmp_path / "own_key")
        context = ssl.create_default_context(cafile=ca)
        context.load_cert_chain(cert, key)
        try:
            over_http = httpx.post(
                server.url + CALL, json={}, verify=context, trust_env=False
            ).is_success
        except httpx.TransportError:
            over_http = False
        tls = ctxsvc.Tls(ca=ca, cert=cert, key=key)
        return is_accepted(server, tls=tls, timeout=20 if over_http else 0.4), over_http

    files = {name: tmp_path / name for name in ("tls_cert", "tls_key", "tls_client_ca")}
    old, new, probes = trustme.CA(), trustme.CA(), free_address()
    install(old)
    with Server(http="127.0.0.1:0", probes=probes, **files) as server:
        assert transports_open_to(old, old) == (True, True)
        install(new)
        reload(server, "reloaded the certificates")
        assert transports_open_to(new, new) == (True, True)
        assert transports_open_to(old, new) == transports_open_to(new, old) == (False, False)
        files["tls_key"].write_text("")
        reload(server, "kept the earlier certificates")
        assert transports_open_to(new, new) == (True, True)
        statuses = [
            httpx.get(f"http://{probes}{path}", trust_env=False).status_code
            for path in ("/healthz", "/readyz", CALL)
        ]
        assert statuses == [200, 200, 404]


def test_readiness_follows_the_store_and_liveness_does_not(tmp_path):
    def status(path):
        return httpx.get(f"{server.url}/{path}", trust_env=False).status_code

    with Server(http="127.0.0.1:0", store=f"sqlite:///{tmp_path}/store.db") as server:
        os.kill(server.pid, signal.SIGHUP)  # with nothing to reload, it does no harm
        assert status("readyz") == 200
        (tmp_path / "store.db").unlink()
        eventually(lambda: status("readyz") == 503)
        assert status("healthz") == 200


def test_every_worker_reloads_and_serves_http(tmp_path):
    file = tmp_path / "tokens.toml"
    add_token(file, "acme", "read")
    addresses = "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--probes", free_address()
    with command(
        tmp_path, *addresses, "--workers", "2", "--tokens", str(file), "--log-level", "DEBUG"
    ) as process:
        _, url = (process.stdout.readline().split()[-1] for _ in range(2))
        headers = {
            "authorization": f"Bearer {add_token(file, 'acme', 'read')}",
            "connection": "close",
        }
        process.send_signal(signal.SIGHUP)
        eventually(lambda: len(logged((tmp_path / "log").read_text(), "reloaded the tokens")) == 2)
        with httpx.Client(headers=headers, trust_env=False) as http:
            assert all(http.post(url + CALL, json={}).is_success for _ in range(30))
        assert len({line["pid"] for line in logged((tmp_path / "log").read_text(), "call")}) == 2


def test_refusals_are_logged_at_a_bounded_rate_and_the_rest_are_counted(caplog):
    now = 0
    refusals = RefusalLog(lambda: now)
    for _ in range(1000):
        refusals.add("UNAUTHENTICATED", dict)
    refusals.add("OVERLOADED", dict)
    now = 60
    refusals.add("UNAUTHENTICATED", dict)
    unlogged = [record.unlogged for record in caplog.records]
    assert unlogged == [0] * (LINES_A_MINUTE + 1) + [1000 - LINES_A_MINUTE]


def test_the_kubernetes_example_starts_and_passes_its_probes(tmp_path):
    manifest = Path(__file__).parents[2] / "examples/kubernetes/ctxsvc.yaml"
    [container] = next(yaml.safe_load_all(manifest.read_text()))["spec"]["template"]["spec"][
        "containers"
    ]
    for mount in container["volumeMounts"]:
        Path(mount["mountPath"].replace("/etc/ctxsvc", str(tmp_path))).mkdir()
    issued = trustme.CA().issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "tls/tls.crt")
    issued.private_key_pem.write_to_path(tmp_path / "tls/tls.key")
    add_token(tmp_path / "tokens/tokens.toml", "acme", "read")
    addresses = defaultdict(free_address)
    flags = [
        re.sub(r"0\.0\.0\.0:(\d+)", lambda port: addresses[int(port[1])], flag).replace(
            "/etc/ctxsvc", str(tmp_path)
        )
        for flag in container["args"]
    ]
    with command(tmp_path, *flags) as process:
        assert "is serving" in process.stdout.readline()
        for probe in (container[name]["httpGet"] for name in ("readinessProbe", "livenessProbe")):
            assert httpx.get(
                f"http://{addresses[probe['port']]}{probe['path']}", trust_env=False
            ).is_success
