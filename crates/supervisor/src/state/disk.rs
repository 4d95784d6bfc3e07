//! Whether a disk that a sandbox writes to is nearly full.

use std::path::Path;

use super::status::{Attention, Concern};

/// A sandbox is paused at 1 GiB, so this leaves time to act.
const LOW: u64 = 4 << 30;

/// Of the first such place.
pub fn low_disk(places: &[&Path]) -> Option<Attention> {
    places.iter().find_map(|place| {
        let disk = rustix::fs::statvfs(*place).ok()?;
        let [free, total] =
            [disk.f_bavail, disk.f_blocks].map(|it| it.saturating_mul(disk.f_frsize));
        let detail = || {
            format!(
                "the disk of {} has only {} MiB left",
                place.display(),
                free >> 20
            )
        };
        is_low(free, total).then(|| Attention::new(Concern::Disk, detail()))
    })
}

fn is_low(free: u64, total: u64) -> bool {
    free < LOW.min(total / 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_small_empty_disk_nor_a_huge_one_with_room_is_low() {
        assert!(!is_low(500 << 20, 600 << 20) && !is_low(50 << 30, 4 << 40) && !is_low(0, 0));
        assert!(is_low(50 << 20, 600 << 20) && is_low(3 << 30, 4 << 40));
    }
}
