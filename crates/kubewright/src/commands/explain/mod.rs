//! `<operator> explain`, which finds a running operator, asks it about one object, and prints the answer.

mod listener;
mod pods;
mod replicas;
mod text;

use kubewright_internal::explanation::Explanation;

use crate::cli::{Explain, Flags, Format};
use crate::connect;
use crate::parts::Parts;

pub(super) async fn run(args: &Explain, flags: &Flags, operator: &Parts) -> Result<String, String> {
    let answer = find(args, flags, operator).await?;
    match args.format {
        Format::Json => Ok(format!("{:#}\n", serde_json::json!(answer))),
        Format::Text => text::render(&answer).map_err(|error| error.to_string()),
    }
}

async fn find(args: &Explain, flags: &Flags, operator: &Parts) -> Result<Explanation, String> {
    let context = args.destination.context.clone();
    if args.url.is_some() || (listener::is_in_a_pod() && context.is_none()) {
        return listener::ask(args, flags).await?;
    }
    let here = match context {
        None => listener::ask(args, flags).await,
        Some(_) => Err("--context is given".to_owned()),
    };
    let cluster = connect::once(&operator.name, context).await;
    let mut answer = match (here, &cluster) {
        (Ok(answer), _) => answer?,
        (Err(_), Ok((client, host))) => replicas::ask(client, host, operator, args).await?,
        (Err(not_here), Err(no_cluster)) => return Err(format!("{not_here}; and {no_cluster}, or give --url")),
    };
    if let Ok((client, _)) = &cluster {
        pods::add(client, &mut answer).await;
    }
    Ok(answer)
}
