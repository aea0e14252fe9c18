// Checks the project's name. It runs before the destination exists, so a refusal leaves nothing behind.

if !variable::is_set("project-name") {
    variable::set("project-name", variable::prompt("The project's name, such as my-operator"));
}
let name = variable::get("project-name");
// cargo-generate keeps a snake_case name, and turns any other into kebab-case.
let binary = if name == to_snake_case(name) { name } else { to_kebab_case(name) };
let label = binary;
label.replace("_", "-");
let letters = "abcdefghijklmnopqrstuvwxyz";
let legal = label != "" && label.len() <= 40 && letters.contains(label[0]) && !name.contains("/");
for c in label { legal = legal && (letters + "0123456789-").contains(c); }
if !legal {
    abort(`The name "${name}" cannot be used: start it with a letter, and use at most 40 ASCII letters, digits and dashes.`);
}
let taken = (variable::get("dependencies") + " build deps examples incremental std core alloc").split(" ");
for wanted in [binary, label, `${label}-api`, `${label}-controller`] {
    if taken.contains(wanted) {
        abort(`The name "${name}" cannot be used: Cargo or a dependency has the name ${wanted}. Try ${label}-operator.`);
    }
}
variable::set("binary", binary);
variable::set("label", label);
