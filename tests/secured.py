"""A real Kafka with TLS, SASL and ACLs, and a real Redis with TLS and a password."""

import re
import time

import trustme
from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization

from worker.local import LocalKafka, LocalRedis, free_port

PASSWORD = "open-sesame-4711"
USERS = ("worker", "reader", "shop", "stranger", "released", "watcher", "prefixed", "groupless")


class Certificates:
    """An authority's file, and a key and a certificate that it signs for each name."""

    def __init__(self, folder):
        self.folder = folder
        self.authority = trustme.CA()
        self.ca_file = str(folder / "ca.pem")
        self.authority.cert_pem.write_to_path(self.ca_file)

    def issue(self, name):
        """The paths of the certificate, the key, and both in one file."""
        issued = self.authority.issue_cert("127.0.0.1", common_name=name)
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        certificate = issued.cert_chain_pems[0].bytes()
        files = {f"{name}.crt": certificate, f"{name}.key": key, f"{name}.pem": key + certificate}
        for file_name, content in files.items():
            (self.folder / file_name).write_bytes(content)
        return [str(self.folder / file_name) for file_name in files]


class SecuredKafka(LocalKafka):
    """Denies whatever no ACL allows. The plain listener is the administrator's."""

    def __init__(self, folder, certificates):
        logins = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
        security = "org.apache.kafka.common.security"
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": certificates.issue("kafka")[2],
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificates.ca_file,
            "ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]*).*$/$1/",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        }
        for listener in ("listener.name.sasl_ssl", "listener.name.sasl_plaintext"):
            properties[f"{listener}.plain.sasl.jaas.config"] = f"{security}.plain.PlainLoginModule required {logins};"
            properties[f"{listener}.scram-sha-512.sasl.jaas.config"] = f"{security}.scram.ScramLoginModule required;"
        listeners = {protocol: free_port() for protocol in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
        super().__init__(folder, properties=properties, listeners=listeners)

    def address_for(self, protocol):
        return f"127.0.0.1:{self.listeners[protocol]}"

    def administrator(self):
        return admin.AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def add_scram_logins(self):
        client = self.administrator()
        method = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        logins = [admin.UserScramCredentialUpsertion(user, method, PASSWORD.encode()) for user in USERS]
        for added in client.alter_user_scram_credentials(logins).values():
            added.result(60)

    def allow(self, user, acls):
        """`acls` are as `hybridcf topics --json` prints them."""
        client = self.administrator()
        bindings = [
            admin.AclBinding(
                acl["resource"].upper(),
                acl["name"],
                acl["pattern"].upper(),
                f"User:{user}",
                "*",
                re.sub("(?<=.)(?=[A-Z])", "_", acl["operation"]).upper(),
                "ALLOW",
            )
            for acl in acls
        ]
        for created in client.create_acls(bindings).values():
            created.result(60)
        # The broker learns of them a moment after the controller.
        own = admin.AclBindingFilter("ANY", None, "ANY", f"User:{user}", None, "ANY", "ANY")
        while not set(bindings) <= set(client.describe_acls(own).result(60)):
            time.sleep(0.05)


def secured_redis(folder, certificates):
    port = free_port()
    certificate, key, _ = certificates.issue("redis")
    tls = {"tls-port": port, "tls-cert-file": certificate, "tls-key-file": key, "tls-auth-clients": "no"}
    return LocalRedis(folder, port, options={"port": 0, "requirepass": PASSWORD, **tls})
