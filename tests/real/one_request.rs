//! A probe of one request, during which a test's own client talks to the origin.

use crate::service::{self, READY};
use crate::support::{Folder, Ran};
use std::sync::{Arc, Mutex};

pub const ONE_REQUEST: &str =
    "duration = '10ms'\nclients.rate = 0\nevents = [{ at = '0s', kind = 'burst', requests = 1 }]
    keys = [{ name = 'k', ttl = '1h', query = '1ms', start = 'cold' }]";

/// With an outage from time 0 that has these fields.
pub fn outage(fields: &str) -> String {
    format!(
        "--set \"events=[{{kind='db-outage', {fields}}}, {{at='0s', kind='burst', requests=1}}]\" --set duration=1s"
    )
}

/// Probes a service whose one request does `work`, and gives what that gave.
pub fn during<T: Send + 'static>(options: &str, work: impl Fn() -> T + Send + Sync + 'static) -> (Ran, T) {
    let result = Arc::new(Mutex::new(None));
    let place = result.clone();
    let port = service::serve(move |path| {
        if path != READY {
            place.lock().unwrap().replace(work());
        }
        Some((200, String::new()))
    });
    let probe = format!("probe s.toml --url 'http://127.0.0.1:{port}/items/{{key}}' --format csv {options}");
    let ran = Folder::holding(ONE_REQUEST).run(&probe);
    let result = result.lock().unwrap().take();
    let result = result.unwrap_or_else(|| panic!("the work was not done: {}", ran.err));
    (ran, result)
}
