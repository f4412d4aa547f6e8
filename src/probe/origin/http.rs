//! The fake database, served over HTTP.

use super::Origin;
use crate::scenario::KeyGroup;
use crate::units::{Key, Time};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use std::rc::Rc;
use tokio::net::TcpStream;

type Answer = hyper::http::Result<Response<Full<Bytes>>>;

/// A peer that hangs up drops its request, which gives up the query.
pub async fn serve(origin: Rc<Origin>, stream: TcpStream) {
    let service = service_fn(|request| answer(&origin, request));
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

async fn answer(origin: &Origin, request: Request<Incoming>) -> Answer {
    let (named, is_warming) = (keys_in(origin, request.uri()), !origin.counting.get());
    if named.is_empty() {
        // Health checks come here, whatever their path.
        return respond(StatusCode::OK, Some("no-store".into()), "no key of this run".into());
    }
    let Ok(query) = origin.hold(named).await else {
        return respond(StatusCode::SERVICE_UNAVAILABLE, Some("no-store".into()), "the query failed".into());
    };
    let group = &origin.setup.fields.keys[query.key.group as usize];
    let fresh_for = if is_warming { group.first_expiry() } else { group.ttl };
    let status = if group.missing { StatusCode::NOT_FOUND } else { StatusCode::OK };
    respond(status, caching(group, fresh_for), origin.names.value(query.key, fresh_for.into()))
}

fn keys_in(origin: &Origin, uri: &Uri) -> Vec<Key> {
    let mut found = Vec::new();
    for part in uri.path_and_query().map_or("", |path| path.as_str()).split(['/', '?', '&', '=']) {
        origin.names.find(&percent_decode_str(part).decode_utf8_lossy(), &mut found);
    }
    found
}

/// Whether a missing row is stored is for the cache to decide, so that gets no `max-age`.
fn caching(group: &KeyGroup, fresh_for: Time) -> Option<String> {
    match &group.cache_control {
        _ if !group.cacheable => Some("no-store".into()),
        more if group.missing => more.clone(),
        Some(more) => Some(format!("max-age={}, {more}", fresh_for.second())),
        None => Some(format!("max-age={}", fresh_for.second())),
    }
}

fn respond(status: StatusCode, caching: Option<String>, body: String) -> Answer {
    let mut response = Response::builder().status(status).header(CONTENT_TYPE, "text/plain");
    if let Some(caching) = caching {
        response = response.header(CACHE_CONTROL, caching);
    }
    response.body((body + "\n").into())
}
