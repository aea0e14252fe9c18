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
for name in ["projects", "publish"] { file::delete(`.github/workflows/${name}.yaml`); }

// The first two are the same here and in a project.
let kept = [".dockerignore", ".github", "template", "cargo-generate.toml"];
for path in file::listdir(".") {
    if !kept.contains(name_of(path)) { file::delete(name_of(path)); }
}
for path in file::listdir("template") { file::rename(`template/${name_of(path)}`, name_of(path)); }
file::delete("template");

if !variable::get("is_vendored") { file::delete("vendor"); }
if variable::get("sets_rust_aside") {
    for sources in ["crates/api/src/v1", "crates/controller/src"] {
        let directory = `${sources}/${variable::get("file")}`;
        file::rename(`set-aside/${name_of(sources)}`, directory);
        file::rename(`${sources}/{{file}}.rs`, `${directory}/mod.rs`);
    }
}
file::delete("set-aside");
