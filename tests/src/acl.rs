/// The `redis.conf` line that the manual gives for a user with no more rights than locks need.
pub fn documented_user() -> &'static str {
    let manual = include_str!("../../docs/deployment.md");
    let line = manual.lines().find(|line| line.starts_with("user app "));
    line.expect("the manual has no ACL")
}

/// Puts the credentials of [`documented_user`] into a URL that has none.
pub fn as_app(url: &str) -> String {
    url.replace("://", "://app:secret@")
}
