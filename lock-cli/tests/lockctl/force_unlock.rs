//! `force-unlock`.

use std::process::Command;

use lock_harness::{Process, RedisServer, within};

use crate::support::{LOCKCTL, ODD_NAMES, Run, client, is_held, lockctl};

/// Returns once the holder of `a` has been shown.
fn ask(url: &str) -> Process {
    let mut command = Command::new("sh");
    let script = r#"exec "$0" --timeout 20s force-unlock a 2>&1"#;
    command.args(["-c", script, LOCKCTL]).env("REDIS_URL", url);
    let asking = command.start();
    let holder = asking.expect("holder");
    assert!(holder.contains(&format!("process {}", std::process::id())));
    asking
}

#[tokio::test]
async fn it_shows_the_holder_and_takes_only_yes_for_an_answer() {
    let server = RedisServer::start();
    let url = server.url();
    let guard = client(&url).await.lock("a").acquire().await.unwrap();
    lockctl(&url, &["force-unlock", "a"])
        .ran()
        .fails(1, "--yes");
    for (answer, code) in [("", 1), ("n", 1), ("yesterday", 1), (" Y", 0)] {
        assert!(is_held(&url, "a"));
        let mut asking = ask(&url);
        asking.send(answer);
        assert_eq!(asking.wait().code(), Some(code), "{answer:?}");
    }
    within("the holder hears", guard.lost()).await;
    let again = lockctl(&url, &["force-unlock", "a"]).ran().exits(1);
    assert_eq!(again.out, "a is not held\n");
}

#[tokio::test]
async fn a_holder_that_came_after_the_question_is_spared() {
    let server = RedisServer::start();
    let client = client(&server.url()).await;
    let first = client.lock("a").acquire().await.unwrap();
    let mut asking = ask(&server.url());
    first.release().await.unwrap();
    let second = client.lock("a").acquire().await.unwrap();
    asking.send("y");
    assert_eq!(asking.wait().code(), Some(1));
    assert!(asking.remaining_lines().concat().contains("new holder"));
    second.release().await.unwrap();
}

#[tokio::test]
async fn an_odd_name_frees_that_lock_alone() {
    let server = RedisServer::start();
    let url = server.url();
    let client = client(&url).await;
    let _bystander = client.lock("ab").acquire().await.unwrap();
    for name in ODD_NAMES {
        let guard = client.lock(name).acquire().await.unwrap();
        let ran = lockctl(&url, &["force-unlock", "--yes", name]).ran();
        ran.exits(0).assert_harmless_to_a_terminal();
        within("the holder hears", guard.lost()).await;
    }
    assert_eq!(lockctl(&url, &["list", "--json"]).ran().names(), ["ab"]);
}

#[tokio::test]
async fn json_says_what_was_unlocked() {
    let server = RedisServer::start();
    let _guard = client(&server.url())
        .await
        .lock("a")
        .acquire()
        .await
        .unwrap();
    let mut force = lockctl(&server.url(), &["force-unlock", "a", "-y", "--json"]);
    let first = force.ran().exits(0).json();
    assert_eq!(first["unlocked"], true);
    assert_eq!(first["lock"]["holders"][0]["pid"], std::process::id());
    assert_eq!(force.ran().exits(1).json()["unlocked"], false);
}

#[test]
fn other_data_is_left_alone() {
    let server = RedisServer::start();
    server.run(&["SET", "lock:string", "1"]);
    server.run(&["HSET", "lock:hash", "field", "1"]);
    server.run(&["RPUSH", "lock:list", "1"]);
    for kind in ["string", "hash", "list"] {
        let dump = || server.query::<Vec<u8>>(&["DUMP", &format!("lock:{kind}")]);
        let before = dump();
        let ran = lockctl(&server.url(), &["force-unlock", "--yes", kind]).ran();
        ran.fails(65, &format!("holds a {kind}"));
        assert_eq!(dump(), before);
    }
}
