//~ unused `Outcome` that must be used
#![deny(unused_must_use)]

fn wait() {
    kubewright::Outcome::waiting("NoSettings", "a `return` is missing before this");
}
