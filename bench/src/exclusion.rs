//! Checks a run's samples for holds that should not have overlapped.

use crate::protocol::Sample;

/// How many holds began beside a conflicting one, where `writers` exclusive holds of a key may coexist.
pub fn violations(samples: &mut [Sample], writers: usize) -> usize {
    samples.sort_unstable_by_key(|sample| (sample.key, sample.entered, sample.left));
    let mut open: Vec<&Sample> = Vec::new();
    let conflicts = |sample| {
        let sample: &Sample = sample;
        open.retain(|other| other.key == sample.key && other.left > sample.entered);
        let conflict = if sample.reading {
            open.iter().any(|other| !other.reading)
        } else {
            open.len() >= writers
        };
        open.push(sample);
        conflict
    };
    samples
        .iter()
        .map(conflicts)
        .filter(|&conflict| conflict)
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(entered: u64, left: u64) -> Sample {
        Sample {
            asked: 0,
            entered,
            left,
            key: 0,
            reading: false,
        }
    }

    fn read(entered: u64, left: u64) -> Sample {
        Sample {
            reading: true,
            ..write(entered, left)
        }
    }

    #[test]
    fn writers_conflict_only_while_they_overlap_on_one_key() {
        assert_eq!(violations(&mut [write(5, 9), write(0, 5)], 1), 0);
        assert_eq!(
            violations(&mut [write(0, 9), write(1, 2), write(3, 3)], 1),
            2
        );
        assert_eq!(
            violations(
                &mut [
                    write(0, 9),
                    Sample {
                        key: 1,
                        ..write(1, 2)
                    }
                ],
                1
            ),
            0
        );
    }

    #[test]
    fn readers_conflict_only_with_writers() {
        assert_eq!(violations(&mut [read(0, 9), read(1, 2)], 1), 0);
        assert_eq!(violations(&mut [read(0, 9), write(1, 2)], 1), 1);
        assert_eq!(violations(&mut [write(0, 9), read(1, 2)], 1), 1);
    }

    #[test]
    fn permits_admit_their_number() {
        assert_eq!(
            violations(&mut [write(0, 9), write(1, 9), write(2, 9)], 2),
            1
        );
    }
}
