//! Reads a request the way the API server's authorizer does.

use http::{Method, Uri};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Attributes<'a> {
    pub(super) verb: &'static str,
    pub(super) group: &'a str,
    /// With its subresource, as in `pods/exec`.
    pub(super) resource: String,
}

impl<'a> Attributes<'a> {
    /// `None` for a path that is no resource, such as `/version`.
    pub(super) fn of(method: &Method, uri: &'a Uri) -> Option<Self> {
        let segments: Vec<&str> = uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, rest) = match segments.as_slice() {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let rest = match rest {
            ["namespaces", _, "status" | "finalize"] => rest,
            ["namespaces", _, inner @ ..] if !inner.is_empty() => inner,
            _ => rest,
        };
        let (resource, named) = match rest {
            [] => return None,
            [resource] => ((*resource).to_owned(), false),
            [resource, _] => ((*resource).to_owned(), true),
            [resource, _, subresource, ..] => (format!("{resource}/{subresource}"), true),
        };
        let watch = uri
            .query()
            .is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        let verb = match *method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if named => "delete",
            Method::DELETE => "deletecollection",
            _ if named => "get",
            _ if watch => "watch",
            _ => "list",
        };
        Some(Self { verb, group, resource })
    }

    fn subresource(&self) -> Option<&str> {
        self.resource.split_once('/').map(|(_, subresource)| subresource)
    }

    /// Whether it opens a connection into a pod or a node, where anything can happen.
    pub(super) fn connects(&self) -> bool {
        matches!(self.subresource(), Some("attach" | "exec" | "portforward" | "proxy"))
    }

    /// Whether the response stays open, so that only its start has a deadline.
    pub(super) fn streams(&self) -> bool {
        self.verb == "watch" || self.subresource() == Some("log") || self.connects()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_map_to_rbac_verbs_and_resources() {
        for (method, uri, expected) in [
            ("GET", "/api/v1/namespaces", "list  namespaces"),
            ("GET", "/api/v1/namespaces/a", "get  namespaces"),
            ("PATCH", "/api/v1/namespaces/a/status", "patch  namespaces/status"),
            ("GET", "/api/v1/namespaces/a/pods?&watch=true&limit=1", "watch  pods"),
            ("POST", "/api/v1/namespaces/a/pods/b/eviction", "create  pods/eviction"),
            (
                "DELETE",
                "/apis/apps/v1/namespaces/a/deployments",
                "deletecollection apps deployments",
            ),
            ("PUT", "/apis/x.io/v1/things/namespaces", "update x.io things"),
        ] {
            let uri = uri.parse().unwrap();
            let found = Attributes::of(&method.parse().unwrap(), &uri).unwrap();
            assert_eq!(format!("{} {} {}", found.verb, found.group, found.resource), expected);
        }
        assert_eq!(Attributes::of(&Method::GET, &"/apis/apps/v1".parse().unwrap()), None);
    }
}
