"""A private package registry on loopback, and the packages of each language that it serves."""

import base64
import datetime
import hashlib
import io
import ipaddress
import json
import ssl
import tarfile
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

USER, PASSWORD = "owner", "registry-password-4417"
LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


class Registry(ThreadingHTTPServer):
    """Serves `files`, and then those in the `mirrored` folder, to whoever has the password."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.mirrored, self.served = {}, None, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def url_with_password(self):
        return self.url.replace("://", f"://{USER}:{PASSWORD}@")

    def close(self):
        self.shutdown()
        self.server_close()

    def use_tls(self, certificate):
        """Write there the certificate that a client must trust."""
        key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=registry")
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        pem, private = serialization.Encoding.PEM, certificate.with_suffix(".key")
        certificate.write_bytes(builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem))
        private.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, private)
        self.url = self.url.replace("http:", "https:")

    def get_request(self):
        line, address = super().get_request()
        return self._tls.wrap_socket(line, server_side=True) if self.url.startswith("https:") else line, address

    def add_wheel(self, name, files, version="1.0", needs=()):
        about, file = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
        requires = "".join(f"Requires-Dist: {each}\n" for each in needs)
        described = {
            f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
            f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{about}/RECORD": "",
        }
        self.files[f"/{file}"] = wheel = zipped(described | files)
        self.files[f"/simple/{name}/"] = f'<a href="/{file}#sha256={hashlib.sha256(wheel).hexdigest()}">{file}</a>'

    def add_npm_package(self, name, source):
        """Return its entry in a lock file."""
        about = {"name": name, "version": "1.0.0"}
        file = f"/{name}/-/{name}-1.0.0.tgz"
        self.files[file] = packed = _tarred({"package/package.json": json.dumps(about), "package/index.js": source})
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(packed).digest()).decode()}"
        version = about | {"dist": {"tarball": self.url + file, "integrity": integrity}}
        self.files[f"/{name}"] = json.dumps({"name": name, "versions": {"1.0.0": version}})
        return {"version": "1.0.0", "resolved": self.url + file, "integrity": integrity}

    def add_go_module(self, path, source):
        """Return its lines in go.sum."""
        manifest = f"module {path}\n"
        files = {f"{path}@v1.0.0/go.mod": manifest, f"{path}@v1.0.0/lib.go": source}
        parts = {"info": '{"Version": "v1.0.0"}', "mod": manifest, "zip": zipped(files)}
        self.files |= {f"/{path}/@v/v1.0.0.{kind}": data for kind, data in parts.items()}
        return f"{path} v1.0.0 {_go_sum(files)}\n{path} v1.0.0/go.mod {_go_sum({'go.mod': manifest})}\n"

    def add_crate(self, name, source):
        """Return its checksum. Its name has three letters."""
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\n'
        crate = _tarred({f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": source})
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
        self.files["/config.json"] = json.dumps({"dl": f"{self.url}/crates", "auth-required": True})
        self.files |= {f"/3/{name[0]}/{name}": json.dumps(entry), f"/crates/{name}/1.0.0/download": crate}
        return entry["cksum"]

    def add_jar(self, name, files):
        about = f"<groupId>example</groupId><artifactId>{name}</artifactId>"
        pom = f"<project><modelVersion>4.0.0</modelVersion>{about}<version>1.0</version></project>"
        versions = f"<metadata>{about}<versioning><versions><version>1.0</version></versions></versioning></metadata>"
        parts = {f"1.0/{name}-1.0.pom": pom, f"1.0/{name}-1.0.jar": zipped(files), "maven-metadata.xml": versions}
        self.files |= {f"/example/{name}/{file}": data for file, data in parts.items()}


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        registry, path = self.server, unquote(self.path)
        data = registry.files.get(path)
        if data is None and registry.mirrored and ".." not in path and (registry.mirrored / path[1:]).is_file():
            data = (registry.mirrored / path[1:]).read_bytes()
        is_known = self.headers.get("Authorization", "").rpartition(" ")[2] in (LOGIN, PASSWORD)
        status = 401 if not is_known else 404 if data is None else 200
        body = b"" if status != 200 else data.encode() if isinstance(data, str) else data
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if path.endswith("/") else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("WWW-Authenticate", 'Basic realm="registry"')
        # As real ones do. A client that caches the answer then keeps the password beside it.
        self.send_header("Vary", "Authorization")
        self.send_header("Cache-Control", "private, max-age=600")
        self.end_headers()
        if self.command == "GET":
            registry.served += [path] if body else []
            with suppress(ConnectionError):  # uv leaves once it has read a wheel's metadata.
                self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def _tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def _go_sum(files):
    lines = "".join(f"{hashlib.sha256(text.encode()).hexdigest()}  {name}\n" for name, text in sorted(files.items()))
    return f"h1:{base64.b64encode(hashlib.sha256(lines.encode()).digest()).decode()}"
