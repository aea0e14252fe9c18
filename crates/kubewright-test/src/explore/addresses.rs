//! The parts of a spec that a reconciler may dial. A random edit leaves them as the author gave them. Pure.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use heck::ToSnakeCase;
use kubewright_internal::json::entries;
use serde_json::Value;

/// A field is an address, or a part of one, if its name or that of a field around it has one of these words.
const WORDS: [&str; 31] = [
    "addr",
    "address",
    "backend",
    "broker",
    "connection",
    "destination",
    "domain",
    "dsn",
    "endpoint",
    "fqdn",
    "gateway",
    "host",
    "hostname",
    "ip",
    "peer",
    "port",
    "proxy",
    "region",
    "registry",
    "remote",
    "repo",
    "repository",
    "seed",
    "server",
    "socket",
    "source",
    "target",
    "upstream",
    "uri",
    "url",
    "webhook",
];
/// A description may use the others for anything.
const PLAIN_WORDS: [&str; 8] = ["address", "dsn", "endpoint", "host", "hostname", "port", "uri", "url"];
const FORMATS: [&str; 5] = ["hostname", "ipv4", "ipv6", "uri", "url"];

/// Each value in `value` that may be an address, by its path.
pub(super) fn of(schema: &Value, value: &Value) -> BTreeMap<String, Value> {
    let mut found = BTreeMap::new();
    collect(schema, value, String::new(), false, &mut found);
    found
}

fn collect(schema: &Value, value: &Value, path: String, is_named: bool, found: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(_) => {
            // Whatever is beside an address may be its port.
            let has_an_address = entries(value).any(|(_, it)| it.as_str().is_some_and(looks_like_one));
            for (name, inner) in entries(value) {
                let schema = schema["properties"]
                    .get(name)
                    .unwrap_or(&schema["additionalProperties"]);
                let may_be_a_port = has_an_address && inner.as_u64().is_some_and(|number| number >= 20);
                let is_named = is_named || may_be_a_port || has_one_of(&WORDS, name);
                collect(schema, inner, format!("{path}.{name}"), is_named, found);
            }
        }
        Value::Array(all) => {
            let is_named = is_named || is_described(schema);
            for (place, inner) in all.iter().enumerate() {
                collect(&schema["items"], inner, format!("{path}[{place}]"), is_named, found);
            }
        }
        Value::Null | Value::Bool(_) => {}
        // The author has given each of these choices.
        _ if schema["enum"].is_array() => {}
        _ if is_named || is_described(schema) || value.as_str().is_some_and(looks_like_one) => {
            found.insert(path, value.clone());
        }
        _ => {}
    }
}

fn is_described(schema: &Value) -> bool {
    FORMATS.iter().any(|format| schema["format"] == *format)
        || has_one_of(&PLAIN_WORDS, schema["description"].as_str().unwrap_or_default())
}

fn has_one_of(words: &[&str], text: &str) -> bool {
    let is_one = |word: &str| {
        let forms = [Some(word), word.strip_suffix('s'), word.strip_suffix("es")];
        forms.iter().flatten().any(|form| words.contains(form))
    };
    text.to_snake_case().split('_').any(is_one)
}

fn looks_like_one(text: &str) -> bool {
    let is_one = |word: &str| {
        let (host, rest) = word.split_once([':', '/']).unwrap_or((word, ""));
        let ending = host.rsplit_once('.').map_or("", |(_, ending)| ending);
        word.parse::<SocketAddr>().is_ok()
            || word.parse::<IpAddr>().is_ok()
            || host == "localhost"
            || (ending.len() > 1 && ending.chars().all(|c| c.is_ascii_alphabetic()))
            || rest.parse::<u16>().is_ok_and(|port| port >= 80)
    };
    text.contains("://") || text.split([' ', ',', ';', '=', '@']).any(is_one)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_address_is_known_by_its_name_its_schema_or_its_value() {
        let schema = json!({"properties": {
            "a": {"format": "uri"}, "b": {"description": "The host to call."}, "region": {"enum": ["eu"]},
        }});
        let spec = json!({
            "a": "x", "b": "x", "region": "eu", "dbHost": "db", "peers": [{"name": "x"}], "listen": 5432, "replicas": 3,
            "c": "127.0.0.1", "d": "db:5432", "e": "db.internal", "f": "user=a host=localhost", "g": "[::1]:1",
            "image": "web:1.27", "support": "text", "tls": true,
        });
        let found = Vec::from_iter(of(&schema, &spec).into_keys()).join(" ");
        assert_eq!(found, ".a .b .c .d .dbHost .e .f .g .listen .peers[0].name");
    }
}
