//! Why an object is as it is. The JSON has names and states, and no field of any object.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Controller;
use crate::Key;
use crate::apply::ownership::{self, Owner};
use crate::cache::Query;
use crate::readiness::Readiness;
use crate::runtime::Core;

impl Controller {
    /// Whether `name` is this controller's kind or resource, in any case, with or without its group.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let api = &self.kind().api;
        let (name, group) = name.split_once('.').unwrap_or((name, &api.group));
        group == api.group && [&api.kind, &api.plural].iter().any(|known| known.eq_ignore_ascii_case(name))
    }

    pub(crate) fn explain(&self, core: &Core, key: &Key) -> Option<Value> {
        let (target, now) = (self.targets.peek(key)?, Instant::now());
        let owner = Owner { manager: &self.manager, kind: self.kind(), object: &target, step: None };
        let mut children = Vec::new();
        for handle in &self.settings.children {
            let ours = handle.cache.children_of(key).into_iter();
            for child in ours.filter(|child| ownership::claim(owner, child, &child.meta(), &core.identity).is_ours()) {
                let why = match handle.readiness_of(&child) {
                    Readiness::Ready => None,
                    Readiness::Progressing(why) | Readiness::Failed(why) => Some(why),
                };
                let child = json!({"kind": *handle.cache.kind_name, "name": child.key.to_string(), "ready": why.is_none(), "message": why});
                children.extend((!children.contains(&child)).then_some(child));
            }
        }
        let reads = self.reads.lock().get(key).cloned().unwrap_or_default();
        let mut reads: Vec<Value> = reads
            .iter()
            .filter_map(|((_, query), cache)| {
                let name = match query {
                    Query::Object(key) if key.name().is_empty() => return None,
                    Query::Indexed { value: None, .. } => return None,
                    Query::Object(key) => key.to_string(),
                    Query::List(namespace) => format!("{}/*", namespace.as_deref().unwrap_or("*")),
                    // The value can come from a Secret.
                    Query::Indexed { namespace, .. } => format!("{}/(by index)", namespace.as_deref().unwrap_or("*")),
                };
                Some(json!({"kind": *cache.kind_name, "name": name, "found": cache.read(query, None).ok().map(|all| all.len())}))
            })
            .collect();
        reads.sort_by_key(Value::to_string);
        let passes: Vec<Value> = (self.history.lock().of(key).rev())
            .map(|past| {
                json!({"secondsAgo": (now - past.ended).as_secs_f64(), "seconds": past.took.as_secs_f64(),
                    "cause": past.cause.to_string(), "result": past.result, "message": past.message})
            })
            .collect();
        let (state, cause, due) = self.queue.with(|schedule, now| schedule.outlook(key, now));
        let waits = passes.first().map(|last| &last["message"]).filter(|message| *message != "");
        Some(json!({
            "controller": self.name,
            "waitsFor": waits,
            "next": {"state": state, "cause": cause.map(|cause| cause.to_string()), "inSeconds": due.map(|due| due.as_secs_f64())},
            "conditions": target.status()["conditions"],
            "children": children,
            "reads": reads,
            "passes": passes,
        }))
    }
}
