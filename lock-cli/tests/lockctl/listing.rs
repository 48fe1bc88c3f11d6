//! `list` and `inspect`.

use std::process::{Command, Stdio};
use std::time::Duration;

use lock_core::Mode;
use lock_harness::{Cluster, RedisServer, Sentinel, eventually, eventually_blocking};
use serde_json::{Value, json};

use crate::support::{ODD_NAMES, Run, bare, client, lockctl, patient};

#[tokio::test]
async fn both_show_mode_holder_time_left_and_waiters() {
    let server = RedisServer::start();
    let (url, pid) = (server.url(), std::process::id());
    let client = client(&url).await;
    let lease = Duration::from_secs(580);
    let _write = client.lock("w").lease(lease).acquire().await.unwrap();
    let _read = client.lock("r").mode(Mode::Read).acquire().await.unwrap();
    let _permit = client.lock("p").permits(3).acquire().await.unwrap();
    let _waiter = tokio::spawn(client.lock("w").wait_forever().acquire());
    let inspect = || lockctl(&url, &["inspect", "w", "--json"]).ran().json();
    eventually("it waits", async || inspect()["waiters"] == 1).await;

    let host = client.inspect("w").await.unwrap().holders[0].host.clone();
    let (host, lock) = (host.unwrap(), inspect());
    let holder = &lock["holders"][0];
    assert_eq!([&lock["name"], &lock["mode"]], ["w", "write"]);
    assert_eq!(
        (&holder["host"], &holder["pid"]),
        (&json!(host), &json!(pid))
    );
    // A renewal asks for 2% more than is left of the lease, to allow for clock drift.
    assert!((540_000..592_000).contains(&holder["remaining_ms"].as_u64().unwrap()));

    let lines = lockctl(&url, &["inspect", "w"]).ran().exits(0).lines();
    assert_eq!(
        [&lines[0], &lines[1], &lines[3]],
        ["name w", "mode write", "waiters 1"]
    );
    assert!(lines[2].starts_with(&format!("holder {host}, process {pid}, 9m")));

    let lines = lockctl(&url, &["list"]).ran().exits(0).lines();
    let rows = [("permits:1/3", "0 p"), ("read", "0 r"), ("write", "1 w")];
    assert_eq!(lines.len(), 1 + rows.len());
    for (line, (mode, end)) in lines[1..].iter().zip(rows) {
        assert!(line.starts_with(&format!("{mode} {host} {pid} ")) && line.ends_with(end));
    }
}

#[test]
fn free_and_foreign_keys_are_told_apart() {
    let server = RedisServer::start();
    server.run(&["SET", "lock:text", "1"]);
    server.run(&["HSET", "lock:hash", "field", "1"]);
    let run = |args| lockctl(&server.url(), args).ran();
    assert_eq!(
        run(&["inspect", "a", "--json"]).exits(1).json()["mode"],
        "free"
    );
    run(&["inspect", "text"]).fails(65, "a string");
    assert!(run(&["list", "--json"]).exits(0).names().is_empty());
}

#[tokio::test]
async fn odd_names_stay_text_and_can_be_pasted_into_a_shell() {
    let server = RedisServer::start();
    let url = server.url();
    let _guard = client(&url)
        .await
        .lock_all(ODD_NAMES)
        .acquire()
        .await
        .unwrap();
    for name in ODD_NAMES {
        let listed = lockctl(&url, &["list", name, "--json"]).ran();
        assert_eq!(listed.names(), [name]);
        listed.assert_harmless_to_a_terminal();
        let busy = lockctl(&url, &["run", name, "-w0s", "--", "true"]).ran();
        busy.exits(75).assert_harmless_to_a_terminal();

        let shown = lockctl(&url, &["inspect", name]).ran().exits(0);
        shown.assert_harmless_to_a_terminal();
        let word = shown
            .out
            .lines()
            .next()
            .unwrap()
            .strip_prefix("name")
            .unwrap();
        let script = format!("printf %s {word}");
        assert_eq!(Command::new("bash").args(["-c", &script]).ran().out, name);
    }
    let table = lockctl(&url, &["list"]).ran();
    table.assert_harmless_to_a_terminal();
    assert_eq!(table.lines().len(), 1 + ODD_NAMES.len());
}

#[test]
fn a_hundred_thousand_locks_are_listed_in_batches() {
    let server = RedisServer::start();
    let fill = "for i = ARGV[1], ARGV[1] + 9999 do \
                redis.call('HSET', 'lock:' .. i, 'host/1/0123456789abcdef:' .. i, 1) \
                redis.call('PEXPIRE', 'lock:' .. i, 600000) end";
    for first in (0..100_000).step_by(10_000) {
        server.run(&["EVAL", fill, "0", &first.to_string()]);
    }
    let ran = lockctl(&server.url(), &["list"]).ran().exits(0);
    let names = ran
        .out
        .lines()
        .skip(1)
        .flat_map(|row| row.rsplit(' ').next());
    let mut numbers = Vec::from_iter(names.map(|name| name.parse::<u32>().unwrap()));
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..100_000));

    let calls = |command: &str| -> u32 {
        let stats = server.info(&format!("cmdstat_{command}"));
        stats.map_or(0, |stats| {
            stats.split(['=', ',']).nth(1).unwrap().parse().unwrap()
        })
    };
    assert_eq!(calls("keys"), 0);
    assert!(
        (100..1000).contains(&calls("evalsha")),
        "{}",
        calls("evalsha")
    );
}

#[tokio::test]
async fn a_cluster_is_listed_whole_and_else_in_part_with_an_error() {
    let mut cluster = Cluster::start();
    let mut names = Vec::from_iter((0..300).map(|n| format!("n{n}")));
    names.sort();
    let client = client(&cluster.url()).await;
    let _guard = client.lock_all(&names).acquire().await.unwrap();
    let list = |url: &str| lockctl(url, &["list", "--json"]).ran();
    assert_eq!(list(&cluster.url()).exits(0).names(), names);

    // Without its replica, the shard cannot fail over.
    let primary = cluster.primary_index("lock:n0");
    let mut survivor = None;
    for index in 0..cluster.nodes().len() {
        let node = cluster.node_mut(index);
        if node.is_primary() && index != primary {
            node.run(&["CONFIG", "SET", "cluster-require-full-coverage", "no"]);
            survivor = Some(node.url());
        } else if index != primary {
            node.kill();
        }
    }
    cluster.node_mut(primary).kill();
    let part = list(&survivor.unwrap()).fails(69, "the list is incomplete");
    assert!(part.json()["error"].is_string());
    assert!(!part.names().is_empty() && !part.names().contains(&"n0".into()));
}

#[tokio::test]
async fn sentinels_take_their_password_from_the_environment() {
    let guarded = RedisServer::builder().password("zqz");
    let sentinel = Sentinel::start_with(RedisServer::builder(), guarded);
    let client = client(&sentinel.primary().url()).await;
    let _guard = client.lock("a").acquire().await.unwrap();
    let mut list = lockctl(&sentinel.url(), &["list", "--json"]);
    list.ran().exits(77);
    assert_eq!(
        list.env("REDIS_SENTINEL_PASSWORD", "zqz").ran().names(),
        ["a"]
    );
}

#[tokio::test]
async fn a_quorum_is_listed_once_while_a_majority_answers() {
    let mut servers = [(); 3].map(|()| RedisServer::start());
    let urls = servers.each_ref().map(RedisServer::url);
    let client = patient().quorum(&urls).connect().await.unwrap();
    let _guard = client.lock_all(["a", "b"]).acquire().await.unwrap();
    let everywhere = async || {
        servers
            .iter()
            .all(|server| server.keys("lock:?").len() == 2)
    };
    eventually("every member has both", everywhere).await;
    servers[0].run(&["HSET", "lock:minority", "host/1/0123456789abcdef:1", "1"]);

    let mut by_option = bare(&["list", "--json", "--timeout", "20s"]);
    by_option.args(urls.iter().flat_map(|url| ["--url", url]));
    assert_eq!(by_option.ran().exits(0).names(), ["a", "b"]);
    servers[2].kill();
    let by_variable = lockctl(&urls.join(" "), &["list", "b", "--json"]).ran();
    assert_eq!(by_variable.exits(0).names(), ["b"]);
    servers[1].kill();
    by_option.ran().exits(69);
}

#[tokio::test]
async fn watch_follows_changes_and_outlasts_an_outage() {
    let mut server = RedisServer::start();
    let url = server.url();
    let watch = lockctl(&url, &["list", "--watch", "--every", "20ms", "--json"]).start();
    let sees = |what, check: fn(Value) -> bool| {
        eventually_blocking(what, || check(watch.line().parse().unwrap()));
    };
    let is_empty = |frame| frame == json!({ "locks": [], "error": null });
    sees("nothing is held", is_empty);
    let guard = client(&url).await.lock("a").acquire().await.unwrap();
    sees("the lock shows", |frame| frame["locks"][0]["name"] == "a");
    guard.release().await.unwrap();
    server.kill();
    sees("the outage shows", |frame| frame["error"].is_string());
    server.restart();
    sees("the outage is over", is_empty);
}

#[test]
fn watch_ends_quietly_when_its_reader_goes() {
    let server = RedisServer::start();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut watch = lockctl(&server.url(), &["list", "--watch"]);
    assert_eq!(watch.stdout(Stdio::from(writer)).ran().exits(0).err, "");
}
