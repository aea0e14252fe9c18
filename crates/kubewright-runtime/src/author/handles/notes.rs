use crate::author::Pass;
use crate::model::ApiError;
use crate::pass::target::notes;

/// Small facts that must not be forgotten, such as that a Job has run, or which pod is the primary.
///
/// Each is the annotation `<domain>/note.<name>` of the Target. They outlast a restore, `kubectl replace` and
/// `kubectl rollout undo`, and a copy of the Target starts without them.
///
/// ```
/// # use kubewright_runtime::*;
/// async fn welcome<T>(notes: &Notes, pass: &Pass<T>) -> Result<()> {
///     if notes.get(pass, "welcomed").is_none() {
///         notes.set(pass, "welcomed", Some("yes")).await?;
///         pass.event("Welcome", "this is said at most once");
///     }
///     Ok(())
/// }
/// ```
pub struct Notes(());

impl Notes {
    pub(in crate::author) fn new() -> Self {
        Self(())
    }

    /// The note as the pass found it, or as it has set it since.
    pub fn get<T>(&self, pass: &Pass<T>, name: &str) -> Option<String> {
        notes::get(&pass.context, name)
    }

    /// Stores a note now, or with `None`, removes it. `name` has at most 58 letters, digits, dots and dashes.
    ///
    /// It fails if the note is no longer what `get` says, or if the Target has gone. So once this has succeeded, whatever
    /// was decided from the old note is safe to do. Setting the value that `get` gives sends nothing, and so proves nothing.
    pub async fn set<T>(&self, pass: &Pass<T>, name: &str, value: Option<&str>) -> Result<(), ApiError> {
        notes::set(&pass.context, name, value).await
    }
}

/// For the notes of what the kit and `kubewright-outside` make once.
pub trait DeclaredNotes {
    /// What a person runs to remove a note.
    fn command_to_remove<T>(&self, pass: &Pass<T>, name: &str) -> String;

    /// Like [`Notes::get`], for a note about something that passes, such as one migration. It leaves the Target's
    /// annotations when a pass is done without declaring it. The last 100 that have left can still be read.
    fn declare<T>(&self, pass: &Pass<T>, name: &str) -> Option<String>;

    /// Like [`Self::declare`], but a note that has left is not read again.
    fn declare_current<T>(&self, pass: &Pass<T>, name: &str) -> Option<String>;

    /// Says that this pass needs a note. Unlike a declared one, it stays until it is removed, also under a release that does not know it.
    fn keep<T>(&self, pass: &Pass<T>, name: &str);

    /// The names that begin with `prefix`, of the notes that this pass has not kept so far.
    fn not_kept<T>(&self, pass: &Pass<T>, prefix: &str) -> Vec<String>;

    /// Stores a note at the end of the pass, in one write with all others. Use it for what the next pass could find out again.
    fn set_later<T>(&self, pass: &Pass<T>, name: &str, value: Option<&str>);
}

impl DeclaredNotes for Notes {
    fn command_to_remove<T>(&self, pass: &Pass<T>, name: &str) -> String {
        notes::command(&pass.context, name, None)
    }

    fn declare<T>(&self, pass: &Pass<T>, name: &str) -> Option<String> {
        notes::declare(&pass.context, name)
    }

    fn declare_current<T>(&self, pass: &Pass<T>, name: &str) -> Option<String> {
        self.declare(pass, name)
            .filter(|_| !notes::is_retired(&pass.context, name))
    }

    fn keep<T>(&self, pass: &Pass<T>, name: &str) {
        pass.context.notes.lock().kept.insert(name.to_owned());
    }

    fn not_kept<T>(&self, pass: &Pass<T>, prefix: &str) -> Vec<String> {
        let mut names = notes::names_with(&pass.context, prefix);
        let notes = pass.context.notes.lock();
        names.retain(|name| !notes.kept.contains(name));
        names
    }

    fn set_later<T>(&self, pass: &Pass<T>, name: &str, value: Option<&str>) {
        notes::set_later(&pass.context, name, value);
    }
}
