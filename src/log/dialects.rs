//! What each program calls the fields of its log. To add one, add a row.

use super::format::Unit;

/// Each list has a field's names with spaces between, the best first. Case and punctuation make no difference.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// Names that only this program's logs have.
    pub signs: &'static str,
    pub time: &'static str,
    pub key: &'static str,
    pub op: &'static str,
    pub status: &'static str,
    pub host: &'static str,
    pub query: &'static str,
    /// Only where the time is the request's end.
    pub duration: &'static str,
    /// Of a duration that is written without a fraction. One with a fraction is in seconds.
    pub whole_unit: Unit,
    /// Where other messages name a request too: a field, and how it starts in the lines that count.
    pub only: Option<(&'static str, &'static str)>,
}

/// For any other log. Two of its times or keys that disagree are an error.
pub const ANY: Dialect = Dialect {
    signs: "",
    time: "time timestamp ts datetime date+time date start_time start started_at created_at event_time",
    key: "key cache_key url request_url uri path request_path target request",
    op: "op method request_method http_method verb operation command",
    status: "status status_code response_status response_code http_status code response",
    host: "vhost authority http_host request_host domain host",
    query: "query query_string args",
    duration: "duration_ms latency_ms response_time_ms elapsed_ms duration_us duration_ns duration_s duration_seconds",
    whole_unit: Unit::S,
    only: None,
};

/// The time of these is the request's start.
const FROM_START: Dialect = Dialect { query: "", duration: "", ..ANY };

pub const KNOWN: [Dialect; 8] = [
    // Caddy. With `duration_format` a whole number is milliseconds, or nanoseconds if it is large.
    Dialect {
        signs: "request.uri",
        time: "ts",
        key: "request.uri",
        op: "request.method",
        host: "request.host",
        duration: "duration",
        whole_unit: Unit::Ms,
        only: Some(("logger", "http.log.access")),
        ..FROM_START
    },
    // Traefik.
    Dialect {
        signs: "StartUTC StartLocal",
        time: "StartUTC StartLocal",
        key: "RequestPath",
        op: "RequestMethod",
        status: "DownstreamStatus OriginStatus",
        host: "RequestHost RequestAddr",
        ..FROM_START
    },
    // Cloudflare.
    Dialect {
        signs: "EdgeStartTimestamp",
        time: "EdgeStartTimestamp",
        key: "ClientRequestURI ClientRequestPath",
        op: "ClientRequestMethod",
        status: "EdgeResponseStatus",
        host: "ClientRequestHost",
        ..FROM_START
    },
    // Google Cloud's load balancers.
    Dialect {
        signs: "httpRequest.requestUrl",
        time: "timestamp",
        key: "httpRequest.requestUrl",
        op: "httpRequest.requestMethod",
        status: "httpRequest.status",
        ..FROM_START
    },
    // Envoy and Istio.
    Dialect {
        signs: "authority",
        time: "start_time",
        key: "x-envoy-origin-path path",
        host: "authority",
        ..FROM_START
    },
    // CloudFront, whose `cs(Host)` is the distribution's own name, and IIS.
    Dialect {
        signs: "cs-uri-stem",
        time: "date+time timestamp",
        key: "cs-uri-stem",
        op: "cs-method",
        status: "sc-status",
        host: "x-host-header cs-host",
        query: "cs-uri-query",
        duration: "time-taken",
        whole_unit: Unit::Ms,
        ..ANY
    },
    // The Elastic Common Schema.
    Dialect {
        signs: "url.original url.path",
        time: "@timestamp",
        key: "url.original url.path",
        op: "http.request.method",
        status: "http.response.status_code",
        host: "url.domain",
        query: "url.query",
        ..FROM_START
    },
    // nginx's variables, and ingress-nginx's names for them. `uri` is the path after any rewriting.
    Dialect {
        signs: "request_uri request_query time_iso8601 time_local msec request_time",
        time: "msec time_iso8601 time_local time timestamp",
        key: "request_uri request url path uri",
        host: "vhost http_host host server_name",
        query: "request_query args query_string",
        duration: "request_time duration",
        ..ANY
    },
];
