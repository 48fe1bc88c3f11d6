//! The harness does to real servers what it says, so that a test which passes under a fault has met that fault.

use std::process::Command;
use std::time::{Duration, Instant};

use lock_harness::{Process, Proxy, RedisServer, Request, eventually_blocking};
use redis::{Commands, Connection};

const SHORT: Duration = Duration::from_millis(100);

fn connect(proxy: &Proxy) -> Connection {
    redis::Client::open(proxy.url())
        .unwrap()
        .get_connection()
        .unwrap()
}

fn times_out(connection: &mut Connection) -> bool {
    connection.set_read_timeout(Some(SHORT)).unwrap();
    connection
        .incr::<_, _, ()>("n", 1)
        .is_err_and(|error| error.is_timeout())
}

fn is_increment(request: &Request) -> bool {
    request.command == "INCRBY"
}

#[test]
fn a_server_restarts_empty_on_its_port_with_its_password() {
    let mut server = RedisServer::builder().password("p@ss \"wörd\"/").start();
    server.run(&["SET", "a", "1"]);
    server.kill();
    assert!(server.try_query::<()>(&["PING"]).is_err());
    server.restart();
    assert!(server.keys("*").is_empty());
    assert_eq!(server.info("tcp_port"), Some(server.port().to_string()));
}

#[test]
fn a_process_talks_in_lines_and_is_silent_while_frozen() {
    let mut cat = Process::spawn(&mut Command::new("cat"));
    cat.freeze();
    cat.send("noise");
    cat.send("token 7");
    assert_eq!(cat.line_within(SHORT), None);
    cat.thaw();
    assert_eq!(cat.expect("token"), "7");
    cat.close_input();
    assert!(cat.wait().success());
}

#[test]
fn a_server_does_not_outlive_a_killed_test() {
    const VICTIM: &str = "LOCK_HARNESS_VICTIM";
    if std::env::var_os(VICTIM).is_some() {
        let server = RedisServer::start();
        server.freeze();
        println!("\naddress {}", server.address());
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let scratch = tempfile::tempdir().unwrap();
    let mut victim = Process::spawn(
        Command::new(std::env::current_exe().unwrap())
            .args(["a_server_does_not_outlive_a_killed_test", "--nocapture"])
            .env(VICTIM, "1")
            .env("TMPDIR", scratch.path()),
    );
    let address = victim.expect("address");
    victim.kill();
    eventually_blocking("the port closes", || {
        std::net::TcpStream::connect(&address).is_err()
    });
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_held_request_lands_after_its_client_has_gone() {
    let server = RedisServer::start();
    let proxy = Proxy::start(&server);
    let trap = proxy.hold_request(is_increment);
    assert!(times_out(&mut connect(&proxy)));
    assert_eq!(trap.caught().await.arguments, ["n", "1"]);
    eventually_blocking("the client has gone", || proxy.open_connections() == 0);
    assert!(server.keys("n").is_empty());
    trap.deliver();
    trap.answered().await;
    assert_eq!(server.query::<u32>(&["GET", "n"]), 1);
}

#[tokio::test]
async fn a_request_whose_reply_is_swallowed_has_run() {
    let server = RedisServer::start();
    let proxy = Proxy::start(&server);
    let trap = proxy.hold_reply(is_increment);
    assert!(times_out(&mut connect(&proxy)));
    trap.answered().await;
    assert_eq!(connect(&proxy).incr("n", 1), Ok(2));
}

#[test]
fn connections_are_delayed_silenced_cut_and_refused() {
    let server = RedisServer::start();
    let proxy = Proxy::start(&server);
    let increments = proxy.record(is_increment);
    let mut connection = connect(&proxy);
    proxy.delay_requests(SHORT);
    proxy.delay_replies(SHORT);
    let started = Instant::now();
    assert_eq!(connection.incr("n", 1), Ok(1));
    assert!(started.elapsed() >= 2 * SHORT);
    proxy.delay_requests(Duration::ZERO);
    proxy.delay_replies(Duration::ZERO);

    proxy.silence();
    assert!(times_out(&mut connection));
    assert_eq!(server.query::<u32>(&["GET", "n"]), 1);
    proxy.restore();
    eventually_blocking("the request arrives late", || {
        server.query::<u32>(&["GET", "n"]) == 2
    });
    assert_eq!((increments.count(), proxy.connections()), (2, 1));

    let mut connection = connect(&proxy);
    proxy.refuse();
    proxy.cut();
    assert!(connection.ping::<()>().is_err());
    let refused = redis::Client::open(proxy.url()).unwrap().get_connection();
    assert!(
        refused
            .and_then(|mut connection| connection.ping::<()>())
            .is_err()
    );
}

#[test]
fn messages_are_held_and_subscribers_silenced() {
    let server = RedisServer::start();
    let proxy = Proxy::start(&server);
    let (mut plain, mut listening) = (connect(&proxy), connect(&proxy));
    let mut subscriber = listening.as_pubsub();
    subscriber.subscribe("news").unwrap();
    proxy.hold_messages();
    server.run(&["PUBLISH", "news", "late"]);
    eventually_blocking("the message is held", || proxy.messages() == 1);
    subscriber.set_read_timeout(Some(SHORT)).unwrap();
    assert!(subscriber.get_message().is_err());
    proxy.deliver_messages();
    eventually_blocking("the message arrives", || subscriber.get_message().is_ok());

    proxy.silence_subscribers();
    server.run(&["PUBLISH", "news", "never"]);
    assert!(subscriber.get_message().unwrap_err().is_timeout());
    assert_eq!(plain.incr("n", 1), Ok(1));
    proxy.cut();
}

#[test]
fn slots_are_enforced() {
    let server = RedisServer::start();
    let proxy = Proxy::start(&server);
    proxy.enforce_slots();
    let mut connection = connect(&proxy);
    let mut eval = |keys| {
        redis::cmd("EVAL")
            .arg("return 7")
            .arg(2)
            .arg(keys)
            .query::<u32>(&mut connection)
    };
    assert_eq!(eval(&["a", "b"]).unwrap_err().code(), Some("CROSSSLOT"));
    assert_eq!(eval(&["a", "b{a}"]), Ok(7));
}
