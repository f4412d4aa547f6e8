//! The arrays with a slot for each key, which a scenario can make larger than the machine's memory.

use super::RunError;
use crate::units::words::grouped;

/// The system maps zeroed memory only when it is used, so a cold cache costs little.
pub fn zeroed<T: bytemuck::Zeroable>(length: usize) -> Result<Vec<T>, RunError> {
    bytemuck::try_zeroed_vec(length).map_err(|()| {
        let mebibytes = grouped((length * size_of::<T>()).div_ceil(1 << 20) as f64);
        RunError(format!(
            "there is too little memory for the cache: {mebibytes} MiB more could not be had. Lower the keys' `count`, or \
             --jobs, since each job has a cache of its own"
        ))
    })
}
