"""A real RFC 3161 authority on loopback: OpenSSL, with a throwaway root."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -config tsa.cnf"
CONFIG = """
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical,CA:true
keyUsage = critical,keyCertSign
[leaf]
extendedKeyUsage = critical,timeStamping
keyUsage = critical,digitalSignature
[tsa]
default_tsa = signer
[signer]
serial = serial
signer_cert = leaf.pem
signer_key = leaf.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


class LocalAuthority:
    def __init__(self, folder):
        self.folder, self.root = folder, folder / "root.pem"
        self.options = ""
        """More words for `openssl ts -reply`."""
        self.answer = lambda reply: (200, reply)
        self.queries = []
        folder.mkdir()
        (folder / "tsa.cnf").write_text(CONFIG)
        (folder / "serial").write_text("01\n")
        # A long name, so that the signer's certificate sorts after the root's.
        for name, subject, issuer in (
            ("root", "root", ""),
            ("leaf", "signer" * 10, "-CA root.pem -CAkey root.key"),
        ):
            files = f"-keyout {name}.key -out {name}.pem"
            self.openssl(f"req -x509 {KEY} {files} -extensions {name} -subj /CN={subject} {issuer}")
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.headers["content-type"] == "application/timestamp-query"
                query = self.rfile.read(int(self.headers["content-length"]))
                status, body = authority.answer(authority.reply(query))
                self.send_response(status)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}/tsr"

    def openssl(self, words):
        command = ["openssl", *words.split()]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True).stdout

    def reply(self, query):
        self.queries.append(query)
        (self.folder / "query.tsq").write_bytes(query)
        return self.openssl(f"ts -reply -config tsa.cnf -queryfile query.tsq {self.options}")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
