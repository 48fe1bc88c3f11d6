//! Made-up histories, in milliseconds: each rule has one that breaks it and one that just keeps it.

use std::ops::Range;

use super::*;
use crate::history::{Terms, Workload};

const LEASE: u64 = 100;

fn at(time: u64) -> Time {
    Time(0) + millis(time)
}

fn hold(access: Access, token: u64, valid: Range<u64>) -> Call {
    Call {
        process: 1,
        workload: Workload::Exclusive,
        asked: at(valid.start),
        stay: Some(Stay {
            names: vec![("a".into(), token)],
            terms: Terms {
                access,
                ..Terms::default()
            },
            from: at(valid.start),
            until: at(valid.end),
        }),
        saw_loss: false,
        outcome: Outcome::Ok,
        complaint: None,
    }
}

fn write(token: u64, valid: Range<u64>) -> Call {
    hold(Access::Exclusive, token, valid)
}

fn read(valid: Range<u64>) -> Call {
    hold(Access::Read, 0, valid)
}

fn permit(valid: Range<u64>) -> Call {
    hold(Access::Permits(2), 0, valid)
}

fn with(mut call: Call, change: impl FnOnce(&mut Stay)) -> Call {
    change(call.stay.as_mut().unwrap());
    call
}

/// The number of excused overlaps, with data lost from 1000 to 1100.
fn check(calls: impl IntoIterator<Item = Call>) -> Result<u64, Violation> {
    let mut checker = Checker::new(millis(LEASE));
    checker.allow_for("restart", at(1000), at(1100));
    calls.into_iter().try_for_each(|call| checker.add(call))?;
    // In steps, as in a run.
    (0..2000).try_for_each(|horizon| checker.check_until(at(horizon)))?;
    Ok(checker.losses()[0].overlaps)
}

#[track_caller]
fn passes(calls: impl IntoIterator<Item = Call>) {
    assert_eq!(check(calls).unwrap(), 0);
}

#[track_caller]
fn fails(what: &str, calls: impl IntoIterator<Item = Call>) {
    let violation = check(calls).unwrap_err();
    assert!(violation.what.contains(what), "{violation}");
}

#[test]
fn exclusive_holds_may_touch_but_not_overlap() {
    passes([write(2, 20..30), write(1, 10..20)]);
    fails("overlap", [write(2, 19..30), write(1, 10..20)]);
    fails("overlap", [write(1, 10..20), write(2, 15..15)]);
}

#[test]
fn a_violation_shows_both_records() {
    let (first, second) = (write(1, 10..20), write(2, 15..30));
    let records = [first.to_string(), second.to_string()];
    assert_eq!(check([first, second]).unwrap_err().evidence, records);
}

#[test]
fn readers_share_only_with_readers() {
    passes([read(10..50), read(11..20), read(12..30), write(1, 50..60)]);
    fails("overlap", [read(10..50), read(11..20), write(1, 40..60)]);
    fails("overlap", [write(1, 10..20), read(15..30)]);
}

#[test]
fn permits_are_counted() {
    passes([permit(10..50), permit(11..20), permit(20..30)]);
    fails("overlap", [permit(10..50), permit(11..21), permit(20..30)]);
}

#[test]
fn every_name_of_a_call_counts_and_no_other() {
    let b = |stay: &mut Stay| stay.names[0].0 = "b".into();
    let both = |stay: &mut Stay| stay.names.push(("b".into(), 1));
    passes([write(1, 10..20), with(write(1, 15..30), b)]);
    let calls = [with(write(1, 10..20), both), with(write(2, 15..30), b)];
    fails("overlap", calls);
}

#[test]
fn hold_at_least_keeps_the_name_after_the_call() {
    let least = |stay: &mut Stay| stay.terms.hold_at_least = Some(millis(50));
    passes([with(write(1, 10..11), least), write(2, 60..61)]);
    fails("overlap", [with(write(1, 10..11), least), write(2, 50..51)]);
}

#[test]
fn a_fixed_lease_ends() {
    let lease = |stay: &mut Stay| stay.terms.lease = Some(millis(50));
    passes([with(write(1, 10..60), lease)]);
    fails("outlasted", [with(write(1, 10..61), lease)]);
}

#[test]
fn tokens_rise() {
    fails("token", [write(2, 10..20), write(2, 30..40)]);
    fails("token", [write(2, 10..20), read(21..22), write(1, 30..40)]);
    fails("token", [write(0, 10..20)]);
    fails("token", [write(1 << 63, 10..20)]);
}

#[test]
fn a_known_loss_is_not_ok() {
    let told = |outcome| Call {
        saw_loss: true,
        outcome,
        ..write(1, 10..20)
    };
    passes([told(Outcome::Lost)]);
    fails("returned Ok", [told(Outcome::Ok)]);
}

#[test]
fn a_complaint_is_a_violation() {
    let mut call = write(1, 10..20);
    call.complaint = Some("it came back".into());
    fails("it came back", [call]);
}

#[test]
fn data_loss_excuses_an_overlap_only_if_the_first_holder_is_told_in_time() {
    let excused = check([write(1, 900..1200), write(2, 1050..1500)]);
    assert_eq!(excused.unwrap(), 1);
    fails("overlap", [write(1, 900..1201), write(2, 1050..1500)]);
    fails("overlap", [write(1, 900..1050), write(2, 999..1060)]);
}

#[test]
fn data_loss_excuses_extra_permits_only_until_the_stale_ones_are_told() {
    let crowd = |stale| [permit(stale), permit(1050..1500), permit(1060..1500)];
    assert_eq!(check(crowd(900..1200)).unwrap(), 1);
    fails("overlap", crowd(900..1201));
}

#[test]
fn tokens_order_holders_across_data_loss() {
    fails("token", [write(5, 900..1200), write(4, 1050..1060)]);
    fails("token", [write(5, 900..901), write(1, 1050..1060)]);
    fails("token", [write(6, 1010..1020), write(6, 1050..1060)]);
}

#[test]
fn a_stale_grant_may_enter_late_but_not_long_after_the_loss() {
    let late = |entry| [write(5, 900..901), write(9, 1050..1060), write(6, entry)];
    passes(late(1070..1080));
    fails("token", late(1201..1210));
}

#[test]
fn memory_does_not_grow_with_the_history() {
    let mut checker = Checker::new(millis(LEASE));
    for second in 1..10_000 {
        let new_name = |stay: &mut Stay| stay.names.push((second.to_string(), 1));
        let time = second * 1000;
        let call = with(write(second, time..time + 1), new_name);
        checker.add(call).unwrap();
        checker.check_until(at(time + 1)).unwrap();
    }
    let open: usize = checker.names.values().map(|name| name.open.len()).sum();
    assert!(open + checker.unchecked.len() <= PATIENCE.as_secs() as usize + 1);
}
