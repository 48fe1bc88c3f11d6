//! The options that say where the locks are.

use std::path::PathBuf;
use std::time::Duration;

use lock_core::{ClientBuilder, LockClient};

use crate::args::positive_duration;
use crate::failure::{Exit, Failure};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Store {
    /// redis://, rediss://, redis+sentinel:// or unix://; repeat it for a Redlock quorum. Other
    /// users can see arguments, so put a URL with a password in the variable [env: REDIS_URL]
    #[arg(long = "url", global = true, value_name = "URL")]
    pub urls: Vec<String>,
    /// What the application puts before each name [default: "lock:", or none with --redisson]
    #[arg(long, global = true)]
    prefix: Option<String>,
    /// Use the layout of Java's Redisson, as clients with redisson_interop do
    #[arg(long, global = true)]
    redisson: bool,
    /// How long connecting, or one request, may take
    #[arg(long, global = true, value_name = "DURATION", default_value = "3s", value_parser = positive_duration)]
    timeout: Duration,
    /// The user for the sentinels; their password comes from REDIS_SENTINEL_PASSWORD
    #[arg(long, global = true, value_name = "USER")]
    sentinel_username: Option<String>,
    /// Trust the authorities in this PEM file, in place of the system's
    #[arg(long, global = true, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// This client's certificate chain, as PEM
    #[arg(long, global = true, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert, as PEM
    #[arg(long, global = true, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The name that the servers' certificates must have, in place of the host
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
}

impl Store {
    pub fn builder(&self) -> Result<ClientBuilder, Failure> {
        let refuse = |message| Err(Failure::new(Exit::USAGE, message));
        let urls = self.urls();
        let is_embedded = |url: &String| url.trim().eq_ignore_ascii_case("memory://");
        if urls.iter().any(is_embedded) {
            return refuse("memory:// is private to one process; give the URL of a server");
        }
        let mut builder = match &urls[..] {
            [] => return refuse("no server given; pass --url or set REDIS_URL"),
            [url] => LockClient::builder().url(url),
            urls => LockClient::builder().quorum(urls),
        };
        builder = builder.response_timeout(self.timeout);
        if let Some(prefix) = &self.prefix {
            builder = builder.prefix(prefix);
        }
        if self.redisson {
            builder = builder.redisson_interop();
        }
        if let Some(username) = &self.sentinel_username {
            builder = builder.sentinel_username(username);
        }
        // The variable may be set for other deployments.
        if urls.iter().any(|url| is_sentinel(url))
            && let Some(password) = variable("REDIS_SENTINEL_PASSWORD")
        {
            builder = builder.sentinel_password(password);
        }
        if let Some(file) = &self.tls_ca {
            builder = builder.tls_ca_file(file);
        }
        if let Some(name) = &self.tls_server_name {
            builder = builder.tls_server_name(name);
        }
        match (&self.tls_cert, &self.tls_key) {
            (None, None) => Ok(builder),
            (Some(chain), Some(key)) => Ok(builder.tls_client_cert(chain, key)),
            _ => refuse("--tls-cert and --tls-key go together"),
        }
    }

    pub fn is_quorum(&self) -> bool {
        self.urls().len() > 1
    }

    fn urls(&self) -> Vec<String> {
        match variable("REDIS_URL") {
            // A single URL can have spaces too, after the commas between its hosts.
            Some(text) if self.urls.is_empty() => {
                match text.split_whitespace().all(|word| word.contains("://")) {
                    true => text.split_whitespace().map(String::from).collect(),
                    false => vec![text],
                }
            }
            _ => self.urls.clone(),
        }
    }
}

fn is_sentinel(url: &str) -> bool {
    (url.split_once("://")).is_some_and(|(scheme, _)| scheme.to_lowercase().ends_with("+sentinel"))
}

/// Not through clap, whose help and errors can show a variable's value.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
