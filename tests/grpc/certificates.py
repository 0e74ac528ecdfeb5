"""A certificate authority of the tests' own."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.key = folder, ec.generate_private_key(ec.SECP256R1())
        self.cert = self._sign(folder.name, self.key, x509.BasicConstraints(ca=True, path_length=None))

    def issue(self, name, ip="127.0.0.1"):
        key = ec.generate_private_key(ec.SECP256R1())
        path = self.folder / f"{name}.key"
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        path.write_bytes(key.private_bytes(*form))
        cert = self._sign(name, key, x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(ip))]))
        return {"cert": cert, "key": path, "cacert": self.cert}

    def _sign(self, name, key, extension):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={n}") for n in (self.folder.name, name))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        cert = builder.add_extension(extension, critical=False).sign(self.key, hashes.SHA256())
        path = self.folder / f"{name}.crt"
        path.write_bytes(cert.public_bytes(serialization.Encoding.PEM))
        return path
