//! Names bound by any kind of argument pattern reach the key, the fallback and the body.

use crate::support::*;

struct Path<T>(T);

struct Form {
    user: String,
    _note: String,
}

#[tokio::test]
async fn destructured_mutable_and_raw_arguments() {
    #[distributed_lock(key = "<id>:<a>:<b>:<count>:<type>:<r#type>")]
    async fn call(
        locks: &Locks,
        Path(id): Path<String>,
        &(a, [b, _]): &(u8, [u8; 2]),
        mut count: u8,
        r#type: char,
    ) -> Result<(bool, u8, String)> {
        count += a + b;
        Ok((locks.holds("x:1:2:4:t:t").await, count, id))
    }
    let result = call(&Locks::new().await, Path("x".into()), &(1, [2, 3]), 4, 't').await;
    assert_eq!(result.unwrap(), (true, 7, "x".into()));
}

#[tokio::test]
async fn patterns_that_leave_parts_unbound() {
    #[distributed_lock(key = "<user>:<tag>:<n>", wait = "0s", fallback = Ok(user + " skipped"))]
    async fn call(
        Form { mut user, .. }: Form,
        (ref mut tag, &n, _): (String, &u8, String),
    ) -> Result<String> {
        tag.push('!');
        user.push_str(tag);
        Ok(user)
    }
    let call = || {
        let form = Form {
            user: "u".into(),
            _note: String::new(),
        };
        call(form, ("t".into(), &1, String::new()))
    };
    let locks = Locks::new().await;
    assert_eq!(call().await.unwrap(), "ut!");
    let _held = locks.occupy("u:t:1").await;
    assert_eq!(call().await.unwrap(), "u skipped");
}

#[tokio::test]
async fn an_argument_may_be_configured_out() {
    #[distributed_lock(key = "a:<id>")]
    async fn call(#[cfg(false)] gone: u8, #[cfg(false)] (part, _): (u8, u8), id: u8) -> Result<u8> {
        Ok(id)
    }
    let _locks = Locks::new().await;
    assert_eq!(call(1).await.unwrap(), 1);
}
