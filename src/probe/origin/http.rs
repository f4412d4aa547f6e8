//! The fake database, served over HTTP.

use super::{Origin, normalise};
use crate::probe::news::Ending;
use crate::scenario::KeyGroup;
use crate::units::Time;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use std::rc::Rc;
use tokio::net::TcpStream;
use tokio::sync::Notify;

const LARGEST_BODY: usize = 1 << 20;

type Answer = hyper::http::Result<Response<Full<Bytes>>>;

/// A peer that hangs up drops its request, which gives up the query.
pub async fn serve(origin: Rc<Origin>, stream: TcpStream) {
    let service = service_fn(|request| answer(&origin, request));
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

async fn answer(origin: &Origin, request: Request<Incoming>) -> Answer {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, LARGEST_BODY).collect().await.unwrap_or_default().to_bytes();
    let (stage, is_warming) = (origin.stage(), origin.run.borrow().is_none());
    let path = head.uri.path_and_query().map_or("", |path| path.as_str());
    let text = [path, &String::from_utf8_lossy(&body)].join("&");
    let values = text.split(['/', '?', '&', '=']).map(|part| percent_decode_str(part).decode_utf8_lossy().into());
    let no_store = || Some("no-store".into());
    let Some(clues) = stage.in_request(path, &normalise(text.as_bytes()), &values.collect::<Vec<_>>()) else {
        // Health checks come here, whatever their path.
        let status = if origin.is_stopped() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
        return respond(status, no_store(), "no key of this run".into());
    };
    let query = match origin.hold(clues, &Notify::new()).await {
        Ok(query) => query,
        Err(refusal) => return respond(StatusCode::SERVICE_UNAVAILABLE, no_store(), refusal.text().into()),
    };
    let (key, group) = (query.key, stage.group(query.key));
    query.end(Ending::Answered);
    let fresh_for = if is_warming { group.first_expiry() } else { group.ttl };
    let status = if group.missing { StatusCode::NOT_FOUND } else { StatusCode::OK };
    respond(status, caching(group, fresh_for), stage.value(key, fresh_for.into()))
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
