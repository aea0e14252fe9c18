//! Which server should be the primary. It is pure.

/// What a server says of itself.
#[derive(Clone, Copy, Debug)]
pub struct Info {
    pub is_primary: bool,
    pub is_linked: bool,
    /// How much of the primary's history it has. It is 0 from its start until it has been linked.
    offset: u64,
    has_keys: bool,
}

impl Info {
    /// Reads the answer to `INFO`. A server that is still loading its data has nothing to say.
    pub fn parse(text: &str) -> Option<Self> {
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        (field("loading")? == "0").then_some(Self {
            is_primary: field("role")? == "master",
            is_linked: field("master_link_status") == Some("up"),
            offset: field("master_repl_offset")?.parse().ok()?,
            has_keys: text.contains(":keys="),
        })
    }
}

pub struct Server<'a> {
    pub name: &'a str,
    pub is_running: bool,
    pub is_ready: bool,
    /// Whether the Target's note names it as the primary.
    pub is_noted: bool,
    pub info: Option<Info>,
}

/// The name of the primary, or why there can be none yet.
pub fn elect<'a>(servers: &[Server<'a>], replicas: usize) -> Result<&'a str, String> {
    if let Some(silent) = servers.iter().find(|it| it.is_noted && it.is_running && it.info.is_none()) {
        return Err(format!("{} does not answer, and may still take writes; delete it if it is dead", silent.name));
    }
    let answers: Vec<_> = servers.iter().filter_map(|server| Some((server, server.info?))).collect();
    // A primary stays one. Otherwise the server that has the most wins, and of equals, the last primary or the first by name.
    let rank = |(server, info): &(&Server<'_>, Info)| {
        (info.is_primary && server.is_noted, info.is_primary, info.offset, info.has_keys, server.is_noted)
    };
    // If such a replica is dead, it soon stops being ready.
    let may_be_ahead = servers.iter().find(|it| it.is_ready && it.info.is_none());
    match (answers.iter().copied().rev().max_by_key(rank), may_be_ahead) {
        (Some((best, info)), _) if info.is_primary => Ok(best.name),
        (_, Some(silent)) => Err(format!("{} does not answer, and may have the newest data", silent.name)),
        // After a restart no offset is known, and a server that has yet to answer may have the newest data.
        (Some((best, info)), _) if info.offset > 0 || answers.len() >= replicas => Ok(best.name),
        _ => Err(format!("{} of {replicas} servers answer, and none is known to have the newest data", answers.len())),
    }
}
