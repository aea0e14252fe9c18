//! A fake outside system, which can be found in each of the four ways, and an operator for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kubewright::kit::SecretName;
use kubewright::outside::*;
use kubewright::{Error, Operator, Outcome, Result, Setup, Status};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::bench::{Script, WidgetSpec, WidgetStatus, script};

pub(super) const MARK: u8 = 0;
pub(super) const NAME: u8 = 1;
pub(super) const TOKEN: u8 = 2;
pub(super) const NEVER: u8 = 3;
/// How late an effect can be, and how long a new thing can stay unseen. The operator's settling time is above it.
const DELAY: Duration = Duration::from_millis(150);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Thing {
    pub(super) name: Option<String>,
    pub(super) mark: Option<String>,
    pub(super) token: String,
    pub(super) size: u32,
    /// Only the test looks at it.
    pub(super) namespace: String,
    pub(super) seen_from: Option<Instant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Mood {
    #[default]
    Sound,
    /// A creation times out, and is carried out afterwards.
    Late,
    /// A new thing is not found at first.
    Stale,
    /// Each fourth call gets a 429.
    Busy,
    Throttling,
    Hanging,
    /// It stores an odd size as the next even one.
    Rounding,
}

#[derive(Default)]
pub(super) struct Contents {
    pub(super) things: BTreeMap<String, Thing>,
    pub(super) mood: Mood,
    pub(super) calls: usize,
    pub(super) writes: Vec<String>,
    created: usize,
    /// The IDs of the things that have a mark and no name.
    by_owner: BTreeMap<String, Vec<String>>,
    others: Vec<String>,
}

impl Contents {
    pub(super) fn insert(&mut self, id: &str, thing: Thing) {
        match thing
            .mark
            .as_deref()
            .and_then(|mark| mark.rsplit_once('@'))
            .filter(|_| thing.name.is_none())
        {
            Some((owner, _)) => self.by_owner.entry(owner.to_owned()).or_default().push(id.to_owned()),
            None => self.others.push(id.to_owned()),
        }
        self.things.insert(id.to_owned(), thing);
    }
}

/// One account.
#[derive(Clone, Default)]
pub(super) struct Service(pub(super) Arc<Mutex<Contents>>);

/// By their names, since a Secret cannot hold more than that.
static SERVICES: Mutex<BTreeMap<String, Service>> = Mutex::new(BTreeMap::new());

impl Service {
    pub(super) fn named(name: &str) -> Self {
        SERVICES.lock().entry(name.to_owned()).or_default().clone()
    }

    pub(super) fn ids(&self) -> Vec<String> {
        self.0.lock().things.keys().cloned().collect()
    }

    pub(super) fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().writes)
    }

    pub(super) fn sizes_in(&self, namespace: &str) -> Value {
        let contents = self.0.lock();
        json!(Vec::from_iter(
            contents
                .things
                .values()
                .filter(|it| it.namespace == namespace)
                .map(|it| it.size)
        ))
    }

    async fn enter(&self) -> Result<Mood> {
        let (mood, calls) = {
            let mut contents = self.0.lock();
            contents.calls += 1;
            (contents.mood, contents.calls)
        };
        match mood {
            Mood::Hanging => std::future::pending().await,
            Mood::Throttling => Err(throttled(Duration::from_secs(3600))),
            Mood::Busy if calls % 4 == 0 => Err(throttled(Duration::from_secs(1))),
            _ => Ok(mood),
        }
    }

    fn add(&self, thing: Thing) -> Result<String> {
        let mut contents = self.0.lock();
        if thing.name.is_some() && contents.things.values().any(|other| other.name == thing.name) {
            return Err(Error::terminal("the name is taken"));
        }
        contents.created += 1;
        let id = format!("t{}", contents.created);
        contents.writes.push(format!("create {id}"));
        contents.insert(&id, thing);
        Ok(id)
    }
}

pub(super) struct Fake<const BY: u8> {
    pub(super) account: String,
    pub(super) service: Service,
}

impl<const BY: u8> Client for Fake<BY> {
    fn account(&self) -> &str {
        &self.account
    }
}

impl<const BY: u8> FromSecret for Fake<BY> {
    fn address(credentials: &Credentials) -> Result<Option<String>> {
        Ok(credentials.optional("address")?.map(str::to_owned))
    }

    async fn connect(credentials: &Credentials) -> Result<Self> {
        let account = credentials.text("user")?.to_owned();
        Ok(Self {
            service: Service::named(&account),
            account,
        })
    }
}

pub(super) struct Wanted {
    pub(super) name: Option<String>,
    pub(super) size: u32,
}

impl<const BY: u8> Provider<Wanted> for Fake<BY> {
    type State = u32;
    const FOUND_BY: FoundBy = [FoundBy::Mark, FoundBy::Name, FoundBy::Token, FoundBy::Never][BY as usize];
    const HOLDS_DATA: bool = false;

    fn name(wanted: &Wanted) -> Option<&str> {
        wanted.name.as_deref()
    }

    async fn find(&self, which: &Which) -> Result<Vec<Found<u32>>> {
        self.service.enter().await?;
        let matches = |(id, thing): &(&String, &Thing)| {
            which.id.as_ref() == Some(id)
                || (thing.name.is_some() && thing.name == which.name)
                || thing.mark.as_ref().is_some_and(|mark| which.is_its_mark(mark))
                || (BY == TOKEN && thing.token == which.token)
        };
        let contents = self.service.0.lock();
        // As an index would, this keeps a look at one of thousands from costing more than the pass.
        let ids = contents
            .by_owner
            .get(which.owner())
            .into_iter()
            .flatten()
            .chain(&contents.others)
            .chain(&which.id);
        let mut found = Vec::new();
        for (id, thing) in BTreeSet::from_iter(ids)
            .into_iter()
            .filter_map(|id| contents.things.get_key_value(id))
            .filter(matches)
        {
            found.extend(
                (thing.seen_from < Some(Instant::now())).then(|| Found::new(id, thing.mark.clone(), thing.size)),
            );
        }
        Ok(found)
    }

    fn compare(wanted: &Wanted, size: &u32, diff: &mut Diff) {
        diff.field("size", wanted.size, *size);
    }

    async fn create(&self, wanted: &Wanted, which: &Which) -> Result<String> {
        let mood = self.service.enter().await?;
        let thing = Thing {
            name: wanted.name.clone(),
            mark: (BY == MARK).then(|| which.mark.clone()),
            token: which.token.clone(),
            size: wanted.size,
            namespace: which.mark.split('/').nth(1).unwrap().to_owned(),
            seen_from: (mood == Mood::Stale).then(|| Instant::now() + DELAY),
        };
        let service = self.service.clone();
        if mood != Mood::Late {
            return service.add(thing);
        }
        tokio::spawn(async move {
            tokio::time::sleep(DELAY).await;
            drop(service.add(thing));
        });
        Err("the request timed out".into())
    }

    async fn update(&self, found: &Found<u32>, wanted: &Wanted, which: &Which) -> Result<()> {
        let mood = self.service.enter().await?;
        let mut contents = self.service.0.lock();
        contents.writes.push(format!("update {}", found.id));
        let thing = contents.things.get_mut(&found.id).ok_or("it has gone")?;
        thing.size = wanted.size + if mood == Mood::Rounding { wanted.size % 2 } else { 0 };
        thing.mark = (BY == MARK).then(|| which.mark.clone());
        Ok(())
    }

    async fn delete(&self, found: &Found<u32>) -> Result<()> {
        self.service.enter().await?;
        let mut contents = self.service.0.lock();
        contents.writes.push(format!("delete {}", found.id));
        contents.things.remove(&found.id);
        Ok(())
    }
}

pub(super) fn quick(poll: Duration) -> Limits {
    Limits {
        poll,
        settling: Duration::from_millis(600),
        calls_per_second: 1000,
        ..Limits::default()
    }
}

type Handles<const BY: u8> = (Accounts<Fake<BY>>, Managed<Fake<BY>, Wanted>, Status<WidgetStatus>);

/// A Widget has a thing of the size `n` for each of its `children`, in the account of the Secret that `mode` names. A child that
/// begins with `named` has that for its name.
pub(super) fn things<const BY: u8>(operator: Operator, limits: Limits, options: ManagedOptions) -> Operator {
    let declare = |setup: &mut Setup<Script<Handles<BY>>>| {
        let accounts = Accounts::new(setup, &Clients::from_secrets(limits));
        let managed = Managed::new_with(setup, "thing", &accounts, options);
        (accounts, managed, setup.status())
    };
    script(operator, declare, |(accounts, managed, _), widget, pass| {
        Box::pin(async move {
            let WidgetSpec { n, mode, children } = &widget.spec;
            let account = accounts.get(pass, &SecretName::new(mode)).await?;
            for child in children {
                let name = child.starts_with("named").then(|| child.clone());
                managed.apply(pass, &account, child, &Wanted { name, size: *n }).await?;
            }
            Ok(Outcome::done())
        })
    })
}
