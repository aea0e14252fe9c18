// Checks the group, kind and plural, and derives the rest from them. `cargo xtask new` has the same rules.

// cargo-generate creates the destination before it shows -d values to any hook, and hooks cannot remove it.
fn refuse(problem) {
    abort(`${problem} No file was written. Remove the empty directory ${env::destination_directory}, and run this again.`);
}

fn is_lower(c) { c >= 'a' && c <= 'z' }
fn is_upper(c) { c >= 'A' && c <= 'Z' }
fn is_digit(c) { c >= '0' && c <= '9' }

fn given(name) {
    if !variable::is_set(name) { return ""; }
    let text = variable::get(name).to_string();
    text.trim();
    text
}

fn is_dns_label(text) {
    for c in text {
        if !is_lower(c) && !is_digit(c) && c != '-' { return false; }
    }
    text.len() >= 1 && text.len() <= 63 && !text.starts_with("-") && !text.ends_with("-")
}

fn is_among(word, words) { words.split(" ").contains(word) }

// `dns_record` and `dns-record` become `DnsRecord`, and `DNSRecord` stays as it is.
fn to_kind(text) {
    let kind = "";
    let starts_word = true;
    for c in text {
        let separator = c == '-' || c == '_' || c == ' ';
        if !separator { kind += if starts_word { c.to_upper() } else { c }; }
        starts_word = separator;
    }
    kind
}

// Why `kind` cannot be used, or nothing.
fn kind_problem(kind) {
    for c in kind {
        if !is_lower(c) && !is_upper(c) && !is_digit(c) { return "use only ASCII letters and digits"; }
    }
    if kind == "" || !is_upper(kind[0]) { return "start it with a letter"; }
    if kind.len() > 40 { return "use at most 40 characters"; }
    // The generated struct would hide these from the code that kube and serde derive.
    let taken = "Self Option Some None Result Ok Err String Vec Box Default Clone Copy Send Sync Sized From Into "
        + "PartialEq Serialize Deserialize JsonSchema Standard";
    if is_among(kind, taken) { return `Rust needs that name; add a word, as in App${kind}`; }
    ""
}

fn to_plural(kind) {
    let word = kind.to_lower();
    let last = to_snake_case(kind).split("_").pop();
    let irregular = #{
        person: "people", child: "children", man: "men", woman: "women", mouse: "mice", goose: "geese",
        index: "indices", matrix: "matrices", vertex: "vertices", datum: "data", criterion: "criteria",
        leaf: "leaves", shelf: "shelves", life: "lives", knife: "knives", wolf: "wolves", hero: "heroes",
        quiz: "quizzes", axis: "axes",
    };
    let stem = |cut| word.sub_string(0, word.len() - cut);
    if last in irregular { return stem.call(last.len()) + irregular[last]; }
    if is_among(last, "data metadata series species sheep fish news settings metrics credentials") { return word; }
    if word.ends_with("sis") { return stem.call(2) + "es"; }
    for ending in ["s", "x", "z", "ch", "sh"] {
        if word.ends_with(ending) { return word + "es"; }
    }
    if word.len() > 1 && word.ends_with("y") && !"aeiou".contains(word[word.len() - 2]) { return stem.call(1) + "ies"; }
    word + "s"
}

let label = variable::get("label");
let kind = to_kind(given("kind"));
if given("kind") == "" {
    let words = label.split("-").filter(|word| !is_among(word, "my operator controller k8s"));
    kind = to_kind(words.reduce(|all, word| all + "-" + word, ""));
    if kind_problem(kind) != "" { kind = "App"; }
}
if kind_problem(kind) != "" { refuse(`The kind "${given("kind")}" cannot be used: ${kind_problem(kind)}.`); }

let group = if given("group") == "" { `${label}.example.com` } else { given("group").to_lower() };
if !group.contains(".") || group.len() > 90 || group.split(".").some(|part| !is_dns_label(part)) {
    refuse(`The group "${given("group")}" cannot be used: write a DNS name of at most 90 characters, such as apps.example.com.`);
}
if ["k8s.io", "kubernetes.io"].some(|theirs| group == theirs || group.ends_with("." + theirs)) {
    refuse(`The group "${group}" cannot be used: it belongs to Kubernetes. Use a domain of your own.`);
}

let plural = if given("plural") == "" { to_plural(kind) } else { given("plural").to_lower() };
if !is_dns_label(plural) || !is_lower(plural[0]) {
    refuse(`The plural "${plural}" cannot be used: start it with a letter, and use only letters, digits and dashes.`);
}

let keywords = "abstract as async await become box break const continue crate do dyn else enum extern false final fn "
    + "for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct super "
    + "trait true try type typeof unsafe unsized use virtual where while yield lib main";
let file = to_snake_case(kind);
variable::set("Kind", kind);
variable::set("api_group", group);
variable::set("resource", plural);
if is_among(file, keywords) { file += "_kind"; }
variable::set("file", file);
variable::set("singular", kind.to_lower());
// `cargo xtask new` fills in the same files. These vary for the kinds that it adds.
variable::set("version", "v1");
variable::set("namespaced", true);
variable::set("import", "api::v1");
variable::set("Type", `v1::${kind}`);
variable::set("Name", kind);
variable::set("stem", file);
variable::set("sample", kind.to_lower() + "-sample");
// A long kind would push signatures past the width that rustfmt allows.
variable::set("Target", if kind.len() <= 12 { `v1::${kind}` } else { "Self::Target" });
variable::set("Object", if kind.len() <= 12 { `v1::${kind}` } else { "Self::Object" });

// The `upgrade` of 0.2.0 says "default" for a project that began with 0.1.0, and so has the types of 1.34.
let kubernetes = switch given("kubernetes") { "" => "1.37", "default" => "1.34", _ => given("kubernetes") };
if !is_among(kubernetes, "1.33 1.34 1.35 1.36 1.37") {
    refuse(`The Kubernetes version "${kubernetes}" cannot be used: write one from 1.33 to 1.37.`);
}
variable::set("kubernetes_feature", "v1_" + kubernetes.sub_string(2));

// The answers with which 0.1.0 and 0.2.0 upgrade a project. A person may give them too, and loses nothing by it.
// `kubewright-xtask/src/upgrade/set_aside.rs` has the rest.
let has_every_name = given("group") != "" && given("kind") != "" && given("plural") != "";
variable::set("sets_rust_aside", given("reconciler") != "" || (has_every_name && given("kubernetes") == "" && given("framework") == ""));

let framework = if given("framework") == "" { "vendored" } else { given("framework") };
if !is_among(framework, "vendored registry") {
    refuse(`The framework cannot come from "${framework}": write vendored or registry.`);
}
variable::set("is_vendored", framework == "vendored");
