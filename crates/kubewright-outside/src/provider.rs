//! What an author writes for one sort of resource.

use kubewright_runtime::Result;

use crate::diff::Diff;
use crate::digest;

/// A connection to one account of an outside system.
pub trait Client: Send + Sync + 'static {
    /// What tells this account from every other, such as its number. It must stay the same when the credentials are rotated.
    /// A resource that is missing from another account is not taken to have gone.
    fn account(&self) -> &str;
}

/// How a client finds, compares, creates, updates and deletes the resources that a `Spec` describes.
///
/// An error leaves it open whether a write was made. If the system has certainly refused it, give
/// [`Error::terminal`](kubewright_runtime::Error::terminal). For a failure of the whole account, give [`throttled`](crate::throttled)
/// or [`unavailable`](crate::unavailable). `kubewright_test::ProviderCheck` tests an implementation.
pub trait Provider<Spec>: Client {
    /// What the system says of one resource.
    type State: Send + Sync + 'static;

    /// How a resource is found whose ID is not known.
    const FOUND_BY: FoundBy;

    /// Whether a resource holds data, or opens it. If so it outlives its Target, unless that asks for the policy `manage`, and one
    /// that is lost is not made again until a person asks.
    const HOLDS_DATA: bool;

    /// The name in the outside system, if the spec chooses one and no two resources can share it. It cannot be changed.
    fn name(_spec: &Spec) -> Option<&str> {
        None
    }

    /// Every resource that has the ID, the name, the token or [the mark](Which::is_its_mark). It must write nothing, and give an
    /// error unless it is sure that there are no others.
    fn find(&self, which: &Which) -> impl Future<Output = Result<Vec<Found<Self::State>>>> + Send;

    /// Notes each field in which `state` is not as `spec` asks. Leave out what the spec does not set.
    fn compare(spec: &Spec, state: &Self::State, diff: &mut Diff);

    /// Creates it, with the mark or the token in the very request that makes it exist, and gives its ID.
    fn create(&self, spec: &Spec, which: &Which) -> impl Future<Output = Result<String>> + Send;

    /// Makes it as `spec` asks, and gives it the mark.
    fn update(&self, found: &Found<Self::State>, spec: &Spec, which: &Which)
    -> impl Future<Output = Result<()>> + Send;

    /// Deletes it. One that has gone already is no error.
    fn delete(&self, found: &Found<Self::State>) -> impl Future<Output = Result<()>> + Send;
}

/// How a resource is found after the reply to its creation was lost, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FoundBy {
    /// The system stores [`Which::mark`], as a tag or a comment. That also proves whose the resource is. With the others, only a note on
    /// the Target does.
    Mark,
    /// By [`Provider::name`]. `create` gives a terminal error if the name is taken.
    Name,
    /// The system can look it up by [`Which::token`].
    Token,
    /// It cannot be. The Target then stalls until a person has looked.
    Never,
}

/// All that is known of the resource that a call is about.
#[derive(Clone, Debug)]
pub struct Which {
    /// What `create` gave, if that is known.
    pub id: Option<String>,
    /// What [`Provider::name`] gave.
    pub name: Option<String>,
    /// 32 random hex digits, which are the same for each attempt at one creation.
    pub token: String,
    /// `OPERATOR/NAMESPACE/KIND/TARGET/SORT/CHILD@CLUSTER`. It has no uid, so it fits a Target that was restored.
    pub mark: String,
}

impl Which {
    /// Whether a stored mark is this child's, in this cluster or another.
    pub fn is_its_mark(&self, stored: &str) -> bool {
        stored.rsplit_once('@').is_some_and(|(owner, _)| owner == self.owner())
    }

    /// The mark without its cluster, for a system that searches by how a tag begins.
    pub fn owner(&self) -> &str {
        self.mark.rsplit_once('@').map_or(&self.mark, |(owner, _)| owner)
    }

    /// 20 hex digits that stand for the mark, for a name that nobody else would choose.
    pub fn digest(&self) -> String {
        digest::short(&self.mark)
    }
}

/// One resource, as it is.
#[derive(Clone, Debug)]
pub struct Found<State> {
    /// What the system knows it by. No later resource should get the same.
    pub id: String,
    /// The mark that is stored on it, whoever's that is.
    pub mark: Option<String>,
    /// Whether it can be used.
    pub phase: Phase,
    /// What `compare` looks at.
    pub state: State,
}

impl<State> Found<State> {
    /// One that is ready.
    pub fn new(id: impl Into<String>, mark: Option<String>, state: State) -> Self {
        Self {
            id: id.into(),
            mark,
            phase: Phase::Ready,
            state,
        }
    }
}

/// Whether a resource can be used. The text says why not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It can.
    Ready,
    /// The system is creating, changing or deleting it. It gets no write meanwhile.
    Busy(String),
    /// It will not become ready by itself.
    Failed(String),
}
