//! How each key group is asked for, and known at the origin: its `route`, and the options for what that leaves out.
//!
//! No error here repeats a body, an id or SQL.

use super::origin::normalise;
use super::target::{KEY, Path};
use super::{Ids, Probe};
use crate::failure::Failure;
use crate::scenario::{KeyGroup, Scenario};
use crate::units::text::escaped;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method};
use std::rc::Rc;

pub struct Route {
    /// In place of each URL's.
    pub path: Option<Path>,
    pub method: Method,
    pub body: Option<Body>,
    /// Normalised.
    pub matching: Option<String>,
    /// A list, and the place in it of the group's hottest key.
    pub ids: Option<(Rc<Ids>, u32)>,
    /// If not, the group is one page, such as the home page.
    pub has_key: bool,
}

impl Route {
    /// The groups share out `--keys` from the place `first_id` on.
    pub fn of_groups(probe: &Probe, scenario: &Scenario, first_id: usize) -> Result<Vec<Self>, Failure> {
        let (groups, mut taken, mut routes) = (&scenario.plain.fields.keys, first_id, Vec::new());
        let refusal = |index, (field, cause): (&str, String)| match field.strip_prefix("--") {
            Some(_) => Failure::Input(format!("{field}: {cause}")),
            None => scenario.refuse(&scenario.plain, &format!("keys.{index}.{field}"), cause).into(),
        };
        for (index, group) in groups.iter().enumerate() {
            let mut route = Self::new(probe, group, scenario.source.home()).map_err(|error| refusal(index, error))?;
            if let (None, true, Some(ids)) = (&route.ids, route.has_key, &probe.ids) {
                route.ids = Some((ids.clone(), taken as u32));
                taken = taken.saturating_add(group.count.get());
            }
            routes.push(route);
        }
        if let Some(ids) = &probe.ids {
            ids.unless_fewer_than(taken, "the scenario").map_err(|cause| Failure::Input(format!("--keys {cause}")))?;
        }
        if probe.has_real_values(&routes) && routes.iter().any(|route| route.has_key && route.ids.is_none()) {
            return Err(Failure::Input("--keys is missing: give ids that exist, such as --keys 1..1000".into()));
        }
        Ok(routes)
    }

    /// An error has its field or option.
    fn new(probe: &Probe, group: &KeyGroup, home: &std::path::Path) -> Result<Self, (&'static str, String)> {
        let own = group.route.clone().unwrap_or_default();
        let path = own.path.as_deref().map(Path::parse).transpose().map_err(|cause| ("route.path", cause.into()))?;
        let method =
            own.method.as_deref().map(parse_method).transpose().map_err(|cause| ("route.method", cause.into()))?;
        let has_no_body = method.as_ref().is_some_and(|method| [Method::GET, Method::HEAD].contains(method));
        let body =
            own.body.map(|text| Body::new(&text, &probe.headers)).or(probe.body.clone().filter(|_| !has_no_body));
        let method = method.or(probe.method.clone()).unwrap_or(if body.is_some() { Method::POST } else { Method::GET });

        let in_path = path.as_ref().map_or(probe.targets.iter().all(|target| target.path.has_key()), Path::has_key);
        let has_key = in_path || body.as_ref().is_some_and(|body| body.parts.len() > 1);
        if !has_key && group.route.is_none() {
            return Err(("--url", "put {key} in the path, the query or --body, where the key's name goes".into()));
        }
        if !has_key && group.count.0 > 1 {
            return Err(("route", "put {key} in its `path` or `body`, or give the group `count = 1`".into()));
        }
        let matching = own.matching.as_ref().or(probe.matching.as_ref()).map(|text| normalise(text.as_bytes()));
        if matching.as_ref().is_some_and(String::is_empty) || (matching.is_none() && probe.database.is_real()) {
            let field = if own.matching.is_some() { "route.match" } else { "--match" };
            return Err((field, "give a part of the statement that loads a key, such as 'FROM items'".into()));
        }
        let read = |text: &String| {
            let ids = Ids::read(text, home)?;
            ids.unless_fewer_than(group.count.get(), "the group").map(|()| (ids.into(), 0))
        };
        let ids = own.keys.as_ref().map(read).transpose().map_err(|cause| ("route.keys", cause))?;
        Ok(Self { path, method, body, matching, ids, has_key })
    }
}

pub fn parse_method(text: &str) -> Result<Method, &'static str> {
    let method = text.trim().to_uppercase().parse().ok();
    method.filter(|method| method != Method::CONNECT).ok_or("write one such as GET or POST")
}

#[derive(Clone)]
pub struct Body {
    /// Cut at each `{key}`.
    parts: Vec<String>,
    pub content_type: HeaderValue,
    escape: fn(&str) -> String,
}

impl Body {
    pub fn new(text: &str, headers: &HeaderMap) -> Self {
        let is_json = text.trim_start().starts_with(['{', '[']) && !text.trim_start().starts_with(KEY);
        let usual = if is_json { "application/json" } else { "application/x-www-form-urlencoded" };
        let content_type = headers.get(CONTENT_TYPE).cloned().unwrap_or(HeaderValue::from_static(usual));
        let escape: fn(&str) -> String = match content_type.to_str().unwrap_or("").to_lowercase() {
            kind if kind.contains("json") || kind.contains("graphql") => |id| {
                let quoted = serde_json::Value::from(id).to_string();
                quoted[1..quoted.len() - 1].into()
            },
            kind if kind.contains("urlencoded") => escaped,
            kind if kind.contains("xml") => |id| maud::html! { (id) }.into_string(),
            _ => str::to_string,
        };
        Self { parts: text.split(KEY).map(Into::into).collect(), content_type, escape }
    }

    /// The id stays text, whatever it holds.
    pub fn with(&self, id: &str) -> String {
        self.parts.join(&(self.escape)(id))
    }
}
