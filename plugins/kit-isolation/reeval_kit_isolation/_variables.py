"""The variables that lead programs in the sandbox to the proxy, and make them trust it."""

import os
import re
import ssl

from reeval_core.toolkit import read_regular
from reeval_kit_isolation._helper.wire import SYSTEM_BUNDLES

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

CA_VARIABLES = (
    "SSL_CERT_FILE",  # OpenSSL, and so Python and Ruby; also Go, uv and rustls.
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "npm_config_cafile",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
)

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_LARGEST_BUNDLE = 8 * 1024 * 1024


def network_variables(proxy_port: int, bundle: str) -> dict[str, str]:
    """Loopback bypasses the proxy: its ports are the sandbox's own, or forwarded by the helper."""
    url = f"http://127.0.0.1:{proxy_port}"
    proxies = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0"}
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        "NODE_USE_ENV_PROXY": "1",
        **({**dict.fromkeys(CA_VARIABLES, bundle), "SYSTEM_WGETRC": f"{bundle}.wgetrc"} if bundle else {}),
    }


def host_certificates() -> bytes:
    """The certificates that the host trusts, as PEM, without any key that shares a file with them.

    They are its system's and those that `CA_VARIABLES` name. A sandbox needs them behind a company's proxy,
    and where its image has none.
    """
    named = (os.environ[name] for name in CA_VARIABLES if name in os.environ)
    paths = dict.fromkeys([*named, ssl.get_default_verify_paths().openssl_cafile, *SYSTEM_BUNDLES])
    found = (_CERTIFICATE.findall(read_regular(path, _LARGEST_BUNDLE) or b"") for path in paths)
    return b"".join(dict.fromkeys(certificate + b"\n" for certificates in found for certificate in certificates))
