// Turns a copy of this repository into a project: template/ moves up, and the framework moves under vendor/.
// `xtask/src/template/layout.rs` does the same for the demo.

fn name_of(path) {
    path.replace("\\", "/");
    path.split("/").pop()
}

for path in file::listdir("crates") {
    let name = name_of(path);
    if name.starts_with("kubewright") { file::rename(`crates/${name}`, `template/vendor/kubewright/${name}`); }
}
for name in ["CHANGELOG.md", "LICENSE", "docs"] { file::rename(name, `template/vendor/kubewright/${name}`); }
file::delete("template/cargo-generate.toml");
file::delete("template/wrong-directory.rhai");
file::delete("template/hooks");
file::delete(".github/workflows/projects.yaml");

// The first two are the same here and in a project.
let kept = [".dockerignore", ".github", "template", "cargo-generate.toml"];
for path in file::listdir(".") {
    if !kept.contains(name_of(path)) { file::delete(name_of(path)); }
}
for path in file::listdir("template") { file::rename(`template/${name_of(path)}`, name_of(path)); }
file::delete("template");

if variable::get("sets_reconciler_aside") {
    let directory = `crates/controller/src/${variable::get("file")}`;
    file::rename("set-aside", directory);
    file::rename("crates/controller/src/{{file}}.rs", `${directory}/mod.rs`);
} else {
    file::delete("set-aside");
}
