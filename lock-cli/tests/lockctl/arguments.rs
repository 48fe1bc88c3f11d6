//! Finding the server, and failing to.

use std::fs::File;

use lock_harness::{Authority, Port, RedisServer};

use crate::support::{Run, bare, client, lockctl, patient};

const COMMANDS: [&[&str]; 5] = [
    &["list"],
    &["inspect", "a"],
    &["force-unlock", "a", "--yes"],
    &["run", "a", "--", "echo", "started"],
    &["doctor"],
];

#[test]
fn no_server_is_guessed() {
    for command in COMMANDS {
        bare(command).ran().fails(2, "pass --url or set REDIS_URL");
        lockctl("", command).ran().fails(2, "pass --url");
        lockctl(" ", command).ran().fails(2, "pass --url");
        lockctl("memory://", command).ran().fails(2, "private");
    }
}

#[test]
fn a_server_that_is_down_is_named() {
    let port = Port::reserve();
    for command in COMMANDS {
        let url = format!("redis://{}", port.address());
        let ran = lockctl(&url, command).ran().exits(69);
        let said = ran.out + &ran.err;
        assert!(said.contains(&format!("cannot connect to {}", port.address())));
        assert!(!said.contains("started"));
    }
}

#[test]
fn a_silent_server_times_out() {
    let server = RedisServer::start();
    server.freeze();
    let args = ["list", "--url", &server.url(), "--timeout", "200ms"];
    bare(&args).ran().fails(69, "unavailable");
}

#[test]
fn no_output_shows_a_password() {
    let server = RedisServer::builder().password("right-zqz").start();
    let (right, closed) = (server.url(), Port::reserve());
    let wrong = right.replace("right", "wrong");
    let down = format!("redis://:zqz@{}", closed.address());
    let unescaped = format!("redis://:z/zqz@{}", server.address());
    let schemeless = format!(":zqz@{}", server.address());
    let mut runs = Vec::new();
    for command in COMMANDS {
        runs.push(lockctl(&right, command).ran());
        for (url, code) in [(&wrong, 77), (&down, 69), (&unescaped, 2), (&schemeless, 2)] {
            runs.push(lockctl(url, command).ran().exits(code));
        }
        let mut help = lockctl(&right, &[command[0], "--help"]);
        runs.push(help.env("REDIS_SENTINEL_PASSWORD", "zqz").ran().exits(0));
    }
    runs.push(lockctl(&right, &["--help"]).ran().exits(0));
    for misplaced in [
        &[&right, "list"][..],
        &["doctor", &right],
        &["doctor", &schemeless],
        &["list", "--timeout", &right],
        &["list", &format!("--json={right}")],
        &["help", &right],
    ] {
        runs.push(bare(misplaced).ran().fails(2, "a URL goes after --url"));
    }
    runs.push(bare(&["list", &format!("--ulr={right}")]).ran().exits(2));
    for ran in runs {
        assert!(!format!("{ran:?}").contains("zqz"), "{ran:#?}");
    }
}

#[test]
fn a_mistake_is_explained() {
    let server = RedisServer::start();
    for (args, message) in [
        (&["run", "a", "--wait", "5", "--", "true"][..], "no unit"),
        (&["run", "a", "--lease", "1ms", "--", "true"], "100 ms"),
        (&["run", "a"], "<COMMAND>"),
        (&["inspect", ""], "empty"),
        (&["list", "--watch", "--every", "0s"], "above zero"),
        (&["list", "--tls-cert", "a.pem"], "--tls-key"),
        (&["list", "--tls-ca", "a.pem"], "rediss://"),
        (&["list", "a", "\x1b[2J"], "control characters"),
    ] {
        let ran = lockctl(&server.url(), args).ran().fails(2, message);
        ran.assert_harmless_to_a_terminal();
    }
}

#[test]
fn a_quorum_is_not_split_by_the_subcommand() {
    let [a, b, c] = [(); 3].map(|()| Port::reserve());
    let [a, b, c] = [&a, &b, &c].map(|port| format!("--url=redis://{}", port.address()));
    bare(&[&a, &b, "list", &c]).ran().fails(2, "same side");
}

#[tokio::test]
async fn the_option_wins_over_the_variable() {
    let (server, closed) = (RedisServer::start(), Port::reserve());
    let _guard = client(&server.url())
        .await
        .lock("a")
        .acquire()
        .await
        .unwrap();
    let elsewhere = format!("redis://{}", closed.address());
    let args = ["inspect", "a", "--url", &server.url()];
    lockctl(&elsewhere, &args).ran().exits(0);
}

#[tokio::test]
async fn prefix_and_layout_choose_the_locks() {
    let server = RedisServer::start();
    let url = server.url();
    let shop = patient()
        .url(&url)
        .prefix("s[h]op:")
        .connect()
        .await
        .unwrap();
    let _guard = shop.lock("a").acquire().await.unwrap();
    let java = "0b9c2f4e-5d1a-4c3b-9e7f-123456789abc:1";
    server.run(&["HSET", "order", java, "1"]);
    server.run(&["PEXPIRE", "order", "600000"]);
    server.run(&["HSET", "user", "name", "ann"]);

    let names = |args: &[&str]| lockctl(&url, &["list", "--json"]).args(args).ran().names();
    assert!(names(&[]).is_empty());
    assert_eq!(names(&["--prefix", "s[h]op:"]), ["a"]);
    assert_eq!(names(&["--redisson", "order"]), ["order"]);
    assert!(names(&["--redisson", "user"]).is_empty());
    let shown = lockctl(&url, &["--redisson", "inspect", "order"]).ran();
    assert!(shown.exits(0).out.contains(java));
    let force = |name| lockctl(&url, &["--redisson", "force-unlock", "-y", name]).ran();
    force("user").exits(65);
    force("order").exits(0);
    assert_eq!(server.keys("[ou]*"), ["user"]);
}

#[test]
fn tls_takes_an_authority_a_certificate_and_a_name() {
    let authority = Authority::create();
    let server = RedisServer::builder().tls(&authority).start();
    let list = |files: &[(&str, &str)], name: &str| {
        let mut list = lockctl(&server.url(), &["list", "--tls-server-name", name]);
        for (option, file) in files {
            list.arg(option).arg(authority.file(file));
        }
        list.ran()
    };
    let files = [
        ("--tls-ca", "ca.crt"),
        ("--tls-cert", "client.crt"),
        ("--tls-key", "client.key"),
    ];
    list(&files, Authority::SERVER_NAME).exits(0);
    for (files, name) in [
        (&files[..], "other.test"),
        (&files[..1], Authority::SERVER_NAME),
        (&files[1..], Authority::SERVER_NAME),
    ] {
        let refused = list(files, name);
        assert!(
            refused.code != 0 && refused.err.contains("lockctl: "),
            "{refused:#?}"
        );
    }
    list(&[("--tls-ca", "missing.crt")], Authority::SERVER_NAME).fails(2, "missing.crt");
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_an_error() {
    let server = RedisServer::start();
    let full = File::create("/dev/full").unwrap();
    let mut list = lockctl(&server.url(), &["list"]);
    list.stdout(full).ran().exits(71);
}
