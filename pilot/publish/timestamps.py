"""RFC 3161 tokens: an outside authority's signed word that some bytes existed by a time."""

import importlib.util
import logging
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from pilot.blobs import replace_file, sha256
from pilot.errors import BadInput, Damaged, PilotError
from pilot.registry.project import Project
from pilot.registry.registration import PROTOCOL_FILE, Registration

if TYPE_CHECKING:
    from cryptography.x509 import Certificate
    from rfc3161_client import TimeStampResponse

MAX_BYTES = 1 << 20
"""Of a token, and of a file of trusted certificates."""
TIMEOUT_S = 30

log = logging.getLogger(__name__)


def available() -> bool:
    return importlib.util.find_spec("rfc3161_client") is not None


def _require_library() -> None:
    if not available():
        raise BadInput("timestamps need an extra: pip install 'pilot[timestamps]'")


class Authority:
    """No message repeats the address, which may hold a password."""

    def __init__(self, url: str) -> None:
        import httpx

        _require_library()
        try:
            self._url = httpx.URL(url.strip())
            usable = self._url.scheme in ("http", "https") and self._url.host.encode("idna")
        except (httpx.InvalidURL, ValueError):
            usable = False
        if not usable or not 0 < (self._url.port or 80) < 1 << 16:
            raise BadInput("--timestamp: give an RFC 3161 authority's http:// or https:// address")

    def stamp(self, content: bytes) -> bytes:
        """The whole reply, which `openssl ts` reads too. Only the content's SHA-256 is sent."""
        try:
            return self._stamp(content, certificates=True)
        except ValueError as error:
            # The parser wants certificates in DER order, and many authorities do not sort them.
            if "InvalidSetOrdering" not in str(error):
                raise self._failed("its reply is not a timestamp") from None
        try:
            token = self._stamp(content, certificates=False)
        except ValueError:
            raise self._failed("its reply cannot be read") from None
        log.warning(
            "this token holds no certificate, so the file for --trust-root will need "
            "the authority's whole chain"
        )
        return token

    def _stamp(self, content: bytes, certificates: bool) -> bytes:
        from rfc3161_client import HashAlgorithm, TimestampRequestBuilder, decode_timestamp_response

        builder = TimestampRequestBuilder(content, HashAlgorithm.SHA256, cert_req=certificates)
        request = builder.build()
        token = self._post(request.as_bytes())
        reply = decode_timestamp_response(token)
        if reply.status != 0:
            raise self._failed(f"it refused, with status {reply.status}")
        if not _covers(reply, content) or reply.tst_info.nonce != request.nonce:
            raise self._failed("its reply is for another request")
        return token

    def _post(self, query: bytes) -> bytes:
        import httpx

        headers, body = {"content-type": "application/timestamp-query"}, b""
        try:
            with httpx.stream(
                "POST", self._url, content=query, headers=headers, timeout=TIMEOUT_S
            ) as response:
                if response.status_code != 200:
                    raise self._failed(f"it answered HTTP {response.status_code}")
                for piece in response.iter_bytes():
                    body += piece
                    if len(body) > MAX_BYTES:
                        raise self._failed("its reply is too long for a timestamp")
        except httpx.HTTPError as error:
            raise self._failed(str(error) or type(error).__name__) from None
        return body

    def _failed(self, cause: str) -> PilotError:
        return PilotError(f"no timestamp from {self._url.host}: {cause}")


def _covers(reply: "TimeStampResponse", content: bytes) -> bool:
    return reply.tst_info.message_imprint.message.hex() == sha256(content)


def stamp_registration(project: Project, registration: Registration, authority: Authority) -> None:
    """The first token stays: a later one would show less, and a run may already name this one."""
    protocol = (registration.folder / PROTOCOL_FILE).read_bytes()
    if registration.timestamp_path.exists():
        check_token(registration.timestamp_path, protocol, None)
        return
    if any(name.startswith("run.") for name in project.ledger(registration).streams):
        raise BadInput(
            f"{registration.name} has begun to run, so a timestamp can no longer show that it was "
            "registered first; 'pilot publish --timestamp' can still date its results"
        )
    try:
        token = authority.stamp(protocol)
    except PilotError as error:
        again = "is registered, without one. Repeat the command before 'pilot run'."
        raise PilotError(f"{error}\n{registration.name} {again}") from None
    replace_file(registration.timestamp_path, token)


@dataclass(frozen=True)
class Trust:
    """The certificates that the reader trusts. They never come from the evidence."""

    path: Path
    certificates: "list[Certificate]"


def read_trust(path: Path) -> Trust:
    _require_library()
    from cryptography.x509 import load_pem_x509_certificates

    try:
        return Trust(path, list(dict.fromkeys(load_pem_x509_certificates(_read(path)))))
    except OSError as error:
        raise BadInput(f"--trust-root {path}: {error.strerror}") from None
    except ValueError:
        raise BadInput(
            f"--trust-root {path}: not a PEM file of certificates, of at most 1 MiB; "
            "'openssl x509 -inform der' converts a binary one"
        ) from None


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError("too long")
    return content


def check_token(path: Path, content: bytes, trust: Trust | None) -> datetime:
    """The time that a token states for `content`. With no `trust`, its signer is not checked."""
    _require_library()
    from rfc3161_client import decode_timestamp_response

    try:
        reply = decode_timestamp_response(_read(path))
        covers, time = _covers(reply, content), reply.tst_info.gen_time
    except ValueError:
        raise Damaged(f"{path} is not a timestamp token") from None
    if not covers:
        raise Damaged(f"{path} is a timestamp for other content")
    if trust and (cause := _distrust(reply, content, trust)):
        raise Damaged(f"{path} does not verify against {trust.path}: {cause}")
    return time


def _distrust(reply: "TimeStampResponse", content: bytes, trust: Trust) -> str | None:
    from rfc3161_client import VerificationError, VerifierBuilder

    signer = None
    try:
        if not reply.signed_data.certificates:
            named = {(it.issuer, it.serial_number) for it in reply.signed_data.signer_infos}
            known = (it for it in trust.certificates if (it.issuer, it.serial_number) in named)
            if (signer := next(known, None)) is None:
                return "neither holds the signer's certificate; add the authority's whole chain"
        builder = VerifierBuilder(tsa_certificate=signer, roots=list(trust.certificates))
        builder.build().verify_message(reply, content)
    except (VerificationError, ValueError):
        return "it was altered, or its signer has no valid chain to those certificates"
    return None
