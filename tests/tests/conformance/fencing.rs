//! Every exclusive hold has a token larger than any before it.

use std::sync::{Arc, Mutex};

use tokio::task::{JoinSet, yield_now};

use crate::case::Case;

matrix!(exclusive_kinds: tokens_rise_under_contention, tokens_rise_after_expiry_and_force);
matrix!([read, permits]: a_shared_hold_has_no_token);

async fn tokens_rise_under_contention(case: &Case) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let names = case.kind.names;
    let mut tasks = JoinSet::new();
    for client in [&case.a, &case.b, &case.c].repeat(4) {
        let (request, seen) = (case.lock(client), seen.clone());
        tasks.spawn(async move {
            for _ in 0..10 {
                let guard = request.clone().wait_forever().acquire().await.unwrap();
                yield_now().await;
                let tokens: Vec<u64> = names
                    .iter()
                    .map(|name| guard.token_of(name).unwrap())
                    .collect();
                assert!(tokens.contains(&guard.token()));
                seen.lock().unwrap().push(tokens);
                guard.release().await.unwrap();
            }
        });
    }
    tasks.join_all().await;
    let seen = seen.lock().unwrap();
    assert_eq!(seen.len(), 3 * 4 * 10);
    for pair in seen.windows(2) {
        assert!(
            pair[0]
                .iter()
                .zip(&pair[1])
                .all(|(earlier, later)| 0 < *earlier && earlier < later),
            "{pair:?}"
        );
    }
    assert!(
        seen.iter()
            .flatten()
            .all(|&token| i64::try_from(token).is_ok()),
        "a token does not fit BIGINT"
    );
}

async fn tokens_rise_after_expiry_and_force(case: &Case) {
    let expired = case
        .lock(&case.a)
        .lease(case.brief())
        .acquire()
        .await
        .unwrap();
    let forced = case.lock(&case.b).acquire().await.unwrap();
    case.force().await;
    let last = case.lock(&case.a).acquire().await.unwrap();
    assert!(expired.token() < forced.token() && forced.token() < last.token());
    assert_eq!(last.token_of("another"), None);
}

async fn a_shared_hold_has_no_token(case: &Case) {
    assert_eq!(
        case.lock(&case.a)
            .run(async |hold| hold.token())
            .await
            .unwrap(),
        0
    );
}
