//! TLS with a private authority and client certificates.

use lock_core::{ClientBuilder, LockError};
use lock_harness::{Authority, Cluster, Proxy, RedisServer, Sentinel};
use lock_tests::{assert_fails, patient_client, trusting};

use crate::support::{
    Contest, KEY, NAME, assert_locks_work, assert_misconfigured, assert_renewed, prompt_client,
    shows,
};

async fn assert_denied(client: ClientBuilder, cause: &str) {
    assert_fails!(client.connect().await, error @ LockError::Denied { .. } if shows(&error, cause));
}

#[tokio::test]
async fn the_servers_certificate_is_checked() {
    let (authority, stranger) = (Authority::create(), Authority::create());
    let server = RedisServer::builder()
        .tls(&authority)
        .config("tls-auth-clients no")
        .password("secret")
        .start();
    let client = || patient_client().url(server.url());
    let trusting = || client().tls_ca_file(authority.file("ca.crt"));
    assert_locks_work(trusting()).await;
    assert_locks_work(trusting().tls_server_name(Authority::SERVER_NAME)).await;

    assert_denied(
        trusting().tls_server_name("other.test"),
        "not valid for name",
    )
    .await;
    assert_denied(client().tls_ca_file(stranger.file("ca.crt")), "certificate").await;
    // The system's roots do not include a private authority.
    assert_denied(client(), "certificate").await;
}

#[tokio::test]
async fn the_clients_certificate_is_shown() {
    let (authority, stranger) = (Authority::create(), Authority::create());
    let server = RedisServer::builder().tls(&authority).start();
    let client = || patient_client().url(server.url());
    assert_locks_work(trusting(&authority, client())).await;
    for protocol in ["TLSv1.3", "TLSv1.2"] {
        server.run(&["CONFIG", "SET", "tls-protocols", protocol]);
        for refused in [client(), trusting(&stranger, client())] {
            assert_denied(refused.tls_ca_file(authority.file("ca.crt")), "alert").await;
        }
    }
}

#[tokio::test]
async fn the_wrong_scheme_for_a_port_is_explained() {
    let authority = Authority::create();
    let server = RedisServer::builder().tls(&authority).start();
    for login in ["", ":secret@"] {
        let plain = patient_client().url(format!("redis://{login}{}", server.public_address()));
        assert_fails!(plain.connect().await, error @ LockError::Unavailable { .. } if shows(&error, "rediss://"));
    }
    let encrypted = trusting(
        &authority,
        prompt_client(format!("rediss://{}", server.address())),
    );
    assert_fails!(encrypted.connect().await, error @ LockError::Unavailable { .. } if shows(&error, "TLS"));
}

#[tokio::test]
async fn unusable_files_are_named_and_a_key_is_never_shown() {
    let authority = Authority::create();
    let server = RedisServer::builder().tls(&authority).start();
    let file = |name| authority.file(name);
    let client = || trusting(&authority, patient_client().url(server.url()));
    let with_pair = |chain, key| client().tls_client_cert(file(chain), file(key));
    for (settings, cause) in [
        (client().tls_ca_file(file("absent.crt")), "absent.crt"),
        (client().tls_ca_file(file("client.key")), "ca_file"),
        (with_pair("client.key", "client.crt"), "cert_file"),
        (with_pair("client.crt", "server.key"), "not a usable pair"),
        (client().tls_server_name("no name"), "server_name"),
        (
            client().url(format!("redis://{}", server.address())),
            "rediss://",
        ),
    ] {
        assert_misconfigured(settings, cause).await;
    }

    let key = std::fs::read_to_string(file("client.key")).unwrap();
    let pasted = client().tls_client_cert(file("client.crt"), &key);
    let secret = key.lines().nth(1).unwrap();
    assert!(!format!("{pasted:?}").contains(secret));
    assert_fails!(pasted.connect().await, error @ LockError::Config { .. } if shows(&error, "path") && !shows(&error, secret));
}

#[tokio::test]
async fn sentinels_and_their_primaries_are_reached_over_tls() {
    let authority = Authority::create();
    let server = RedisServer::builder().tls(&authority);
    let deployment = Sentinel::start_with(server.clone(), server);
    let contest = Contest::start(trusting(&authority, prompt_client(deployment.url()))).await;
    contest
        .finish_on(&deployment.nodes()[deployment.failover()])
        .await;
}

#[tokio::test]
async fn every_cluster_node_is_reached_over_tls() {
    let authority = Authority::create();
    let cluster = Cluster::start_with(RedisServer::builder().tls(&authority).password("secret"));
    let client = prompt_client(cluster.url()).tls_server_name(Authority::SERVER_NAME);
    let contest = Contest::start(trusting(&authority, client)).await;
    cluster.migrate(KEY);
    contest.finish_on(cluster.primary_of(KEY)).await;
}

#[tokio::test]
async fn the_first_renewal_needs_no_handshake() {
    let server = RedisServer::start();
    let proxy = Proxy::start(&server);
    let client = patient_client().url(proxy.url()).connect().await.unwrap();
    let _guard = client.lock(NAME).acquire().await.unwrap();
    proxy.refuse();
    assert_renewed(|| server.query(&["PTTL", KEY])).await;
}
