//! Certificates that are made when a test needs them.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

const NEW_KEY: &str =
    "-nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -pkeyopt ec_param_enc:named_curve";

const CONFIG: &str = "
[req]
distinguished_name = subject
[subject]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = keyCertSign
[server]
subjectAltName = IP:127.0.0.1, DNS:redis.test
extendedKeyUsage = serverAuth, clientAuth
[client]
extendedKeyUsage = clientAuth
";

/// A private certificate authority, with a certificate for servers and one for clients, as PEM files.
#[derive(Debug)]
pub struct Authority {
    directory: TempDir,
}

impl Authority {
    /// The servers' certificate is for this name and for `127.0.0.1`.
    pub const SERVER_NAME: &str = "redis.test";

    /// Makes the keys and certificates with `openssl`.
    pub fn create() -> Self {
        let directory =
            TempDir::with_prefix("lock-tls-").expect("cannot make a temporary directory");
        let authority = Self { directory };
        std::fs::write(authority.file("openssl.cnf"), CONFIG).expect("cannot write the config");
        let request = |name: &str| {
            format!("req -config openssl.cnf {NEW_KEY} -subj /CN={name} -keyout {name}.key")
        };
        authority.openssl(format!(
            "{} -x509 -extensions ca -days 2 -out ca.crt",
            request("ca")
        ));
        for (serial, name) in [(1, "server"), (2, "client")] {
            authority.openssl(format!("{} -out {name}.csr", request(name)));
            authority.openssl(format!(
                "x509 -req -in {name}.csr -CA ca.crt -CAkey ca.key -set_serial {serial} -sha256 \
                 -extfile openssl.cnf -extensions {name} -days 2 -out {name}.crt"
            ));
        }
        authority
    }

    /// The path of `ca.crt`, `server.crt`, `server.key`, `client.crt` or `client.key`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn openssl(&self, arguments: String) {
        let output = Command::new("openssl")
            .args(arguments.split_whitespace())
            .current_dir(&self.directory)
            .output()
            .expect("cannot start openssl (tests/run installs what the tests need)");
        assert!(
            output.status.success(),
            "openssl {arguments} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}
