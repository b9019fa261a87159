"""A certificate authority, with a server and a client certificate, as files in a folder."""

import ssl

import trustme
from cryptography.hazmat.primitives import serialization as keys


class Certificates:
    def __init__(self, folder):
        self._authority = trustme.CA()
        self._server = self._authority.issue_cert("127.0.0.1", "localhost")
        client = self._authority.issue_cert("client")
        self.ca_file, self.cert_file, self.key_file, self.server_file = (
            str(folder / name) for name in ("ca.pem", "client.pem", "client.key", "server.pem")
        )
        self._authority.cert_pem.write_to_path(self.ca_file)
        client.cert_chain_pems[0].write_to_path(self.cert_file)
        client.private_key_pem.write_to_path(self.key_file)
        key = keys.load_pem_private_key(self._server.private_key_pem.bytes(), None)
        for_java = key.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.NoEncryption())
        (folder / "server.pem").write_bytes(for_java + self._server.cert_chain_pems[0].bytes())

    def server_context(self, verify_mode=ssl.CERT_NONE):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._server.configure_cert(context)
        self._authority.configure_trust(context)
        context.verify_mode = verify_mode
        return context
