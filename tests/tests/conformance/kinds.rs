//! The kinds of lock under test, each as a request and a rival request that conflicts with it.

use lock_core::{LockClient, LockRequest, Mode};

pub const NAME: &str = "stock";

type Build = fn(&LockClient) -> LockRequest;

#[derive(Clone, Copy)]
pub struct Kind {
    pub label: &'static str,
    pub lock: Build,
    pub rival: Build,
    /// The names in the store that `lock` takes.
    pub names: &'static [&'static str],
    /// Whether two `lock` requests may be inside together.
    pub shares: bool,
}

fn self_excluding(label: &'static str, lock: Build) -> Kind {
    Kind {
        label,
        lock,
        rival: lock,
        names: &[NAME],
        shares: false,
    }
}

pub fn exclusive() -> Kind {
    self_excluding("exclusive", |client| client.lock(NAME))
}

pub fn fair() -> Kind {
    self_excluding("fair", |client| client.lock(NAME).fair())
}

pub fn write() -> Kind {
    self_excluding("write", |client| client.lock(NAME).mode(Mode::Write))
}

pub fn read() -> Kind {
    Kind {
        label: "read",
        lock: |client| client.lock(NAME).mode(Mode::Read),
        shares: true,
        ..write()
    }
}

pub fn permits() -> Kind {
    self_excluding("permits", |client| client.lock(NAME).permits(1))
}

pub fn keys() -> Kind {
    const NAMES: &[&str] = &["stock:1", "stock:2", "stock:3"];
    Kind {
        rival: |client| client.lock_all(NAMES.iter().rev()),
        names: NAMES,
        ..self_excluding("keys", |client| client.lock_all(NAMES))
    }
}

/// The stripe is spelled out because it must be the same in every process and release.
pub fn stripes() -> Kind {
    Kind {
        names: &["stock#3"],
        ..self_excluding("stripes", |client| {
            client.lock(NAME).stripes(4).stripe_by("buyer")
        })
    }
}

/// No lock of its own, but a label by which a store can refuse the rate limiter's tests.
pub fn rate_limit() -> Kind {
    Kind {
        label: "rate_limit",
        ..exclusive()
    }
}
