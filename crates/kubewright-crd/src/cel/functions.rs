//! The functions that a CRD's rules can call in Kubernetes 1.34.

use super::types::Type;

/// Each is `[target.]name(arguments) result`. `N` stands for a number, and `O` for any type that is ordered.
const SIGNATURES: &str = "
    !_(bool) bool; _&&_(bool,bool) bool; _||_(bool,bool) bool; @not_strictly_false(bool) bool; _?_:_(bool,A,A) A;
    _==_(A,A) bool; _!=_(A,A) bool; @in(A,list<A>) bool; @in(A,map<A+B>) bool; -_(int) int; -_(double) double;
    compare(O,O) bool; compare(int,double) bool; compare(double,int) bool; compare(int,uint) bool; compare(uint,int) bool;
    compare(uint,double) bool; compare(double,uint) bool;
    _+_(N,N) N; _-_(N,N) N; _*_(N,N) N; _/_(N,N) N; _%_(int,int) int; _%_(uint,uint) uint;
    _+_(string,string) string; _+_(bytes,bytes) bytes; _+_(list<A>,list<A>) list<A>; _+_(duration,duration) duration;
    _+_(timestamp,duration) timestamp; _+_(duration,timestamp) timestamp; _-_(duration,duration) duration;
    _-_(timestamp,duration) timestamp; _-_(timestamp,timestamp) duration;
    _[_](list<A>,int) A; _[_](map<A+B>,A) B; _[_](optional<list<A>>,int) optional<A>; _[_](optional<map<A+B>>,A) optional<B>;
    _[?_](list<A>,int) optional<A>; _[?_](map<A+B>,A) optional<B>;
    _[?_](optional<list<A>>,int) optional<A>; _[?_](optional<map<A+B>>,A) optional<B>;
    size(string) int; size(bytes) int; size(list<A>) int; size(map<A+B>) int;
    string.size() int; bytes.size() int; list<A>.size() int; map<A+B>.size() int;
    type(A) type; dyn(A) dyn; bool(bool) bool; bool(string) bool; bytes(bytes) bytes; bytes(string) bytes;
    int(N) int; int(string) int; int(timestamp) int; int(duration) int; uint(N) uint; uint(string) uint;
    double(N) double; double(string) double; string(O) string; string(IP) string; string(CIDR) string;
    duration(string) duration; duration(duration) duration;
    timestamp(string) timestamp; timestamp(int) timestamp; timestamp(timestamp) timestamp;
    timestamp.part() int; timestamp.part(string) int; duration.part() int;
    string.contains(string) bool; string.startsWith(string) bool; string.endsWith(string) bool;
    string.matches(string) bool; matches(string,string) bool; string.find(string) string;
    string.findAll(string) list<string>; string.findAll(string,int) list<string>; string.charAt(int) string;
    string.indexOf(string) int; string.indexOf(string,int) int; string.lastIndexOf(string) int;
    string.lastIndexOf(string,int) int; string.lowerAscii() string; string.upperAscii() string; string.trim() string;
    string.replace(string,string) string; string.replace(string,string,int) string;
    string.split(string) list<string>; string.split(string,int) list<string>;
    string.substring(int) string; string.substring(int,int) string; string.format(list<dyn>) string;
    list<string>.join() string; list<string>.join(string) string; strings:quote(string) string;
    list<O>.isSorted() bool; list<O>.min() O; list<O>.max() O; list<N>.sum() N; list<duration>.sum() duration;
    list<A>.indexOf(A) int; list<A>.lastIndexOf(A) int;
    list<A>.first() optional<A>; list<A>.last() optional<A>;
    sets:contains(list<A>,list<A>) bool; sets:equivalent(list<A>,list<A>) bool; sets:intersects(list<A>,list<A>) bool;
    optional:of(A) optional<A>; optional:ofNonZeroValue(A) optional<A>; optional:none() optional<unknown>;
    optional:unwrap(list<optional<A>>) list<A>; list<optional<A>>.unwrapOpt() list<A>; optional<A>.hasValue() bool;
    optional<A>.value() A; optional<A>.orValue(A) A; optional<A>.or(optional<A>) optional<A>;
    url(string) URL; isURL(string) bool; URL.getScheme() string; URL.getHost() string; URL.getHostname() string;
    URL.getPort() string; URL.getEscapedPath() string; URL.getQuery() map<string+list<string>>;
    quantity(string) Quantity; isQuantity(string) bool; sign(Quantity) int; Quantity.isInteger() bool;
    Quantity.asInteger() int; Quantity.asApproximateFloat() double; Quantity.add(Quantity) Quantity;
    Quantity.add(int) Quantity; Quantity.sub(Quantity) Quantity; Quantity.sub(int) Quantity;
    Quantity.isLessThan(Quantity) bool; Quantity.isGreaterThan(Quantity) bool; Quantity.compareTo(Quantity) int;
    semver(string) Semver; semver(string,bool) Semver; isSemver(string) bool; isSemver(string,bool) bool;
    Semver.major() int; Semver.minor() int; Semver.patch() int;
    Semver.isLessThan(Semver) bool; Semver.isGreaterThan(Semver) bool; Semver.compareTo(Semver) int;
    ip(string) IP; isIP(string) bool; ip:isCanonical(string) bool; IP.family() int; IP.isUnspecified() bool;
    IP.isLoopback() bool; IP.isLinkLocalMulticast() bool; IP.isLinkLocalUnicast() bool; IP.isGlobalUnicast() bool;
    cidr(string) CIDR; isCIDR(string) bool; CIDR.containsIP(IP) bool; CIDR.containsIP(string) bool;
    CIDR.containsCIDR(CIDR) bool; CIDR.containsCIDR(string) bool; CIDR.ip() IP; CIDR.masked() CIDR; CIDR.prefixLength() int;
    format:named(string) optional<Format>; format:dns1123Label() Format; format:dns1123Subdomain() Format;
    format:dns1035Label() Format; format:qualifiedName() Format; format:dns1123LabelPrefix() Format;
    format:dns1123SubdomainPrefix() Format; format:dns1035LabelPrefix() Format; format:labelValue() Format;
    format:uri() Format; format:uuid() Format; format:byte() Format; format:date() Format; format:datetime() Format;
    Format.validate(string) optional<list<string>>";

const TIME_PARTS: &str = "getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours getMilliseconds \
                          getMinutes getMonth getSeconds";

struct Signature {
    name: &'static str,
    method: bool,
    /// The target comes first.
    arguments: Vec<Type>,
    result: Type,
}

thread_local!(static TABLE: Vec<Signature> = SIGNATURES.split(';').filter_map(|line| signature(line.trim())).collect());

fn signature(line: &'static str) -> Option<Signature> {
    let (call, result) = line.split_once(") ")?;
    let (head, arguments) = call.split_once('(')?;
    let (target, name) = head
        .split_once('.')
        .map_or((None, head), |(target, name)| (Some(target), name));
    let arguments = target
        .into_iter()
        .chain(arguments.split_terminator(','))
        .map(written_type)
        .collect();
    Some(Signature {
        name,
        method: target.is_some(),
        arguments,
        result: written_type(result),
    })
}

fn written_type(text: &'static str) -> Type {
    match text.strip_suffix('>').and_then(|text| text.split_once('<')) {
        Some(("map", both)) => Type::Named("map", both.splitn(2, '+').map(written_type).collect()),
        Some((name, inner)) => Type::Named(name, vec![written_type(inner)]),
        None if text == "dyn" => Type::Dyn,
        None => Type::plain(text),
    }
}

/// Whether there is a function such as `sets:contains`, which a rule writes like a method.
pub(super) fn exists(name: &str) -> bool {
    TABLE.with(|table| table.iter().any(|signature| signature.name == name))
}

/// The type of a call's result. With `method`, the first argument is the target.
pub(super) fn resolve(written: &str, method: bool, arguments: &[&Type]) -> Result<Type, String> {
    let name = match written {
        "_<_" | "_<=_" | "_>_" | "_>=_" => "compare",
        _ if TIME_PARTS.split_whitespace().any(|part| part == written) => "part",
        "compare" | "part" => "",
        _ => written,
    };
    let shown = written.trim_matches(['_', '@']).replace(':', ".");
    if !exists(name) {
        return Err(format!("there is no function {shown}"));
    }
    TABLE.with(|table| {
        let shaped = table
            .iter()
            .filter(|it| it.name == name && it.method == method && it.arguments.len() == arguments.len());
        let results = shaped.filter_map(|signature| {
            let mut bound = Vec::new();
            let mut pairs = signature.arguments.iter().zip(arguments);
            pairs
                .all(|(wanted, given)| bind(wanted, given, &mut bound))
                .then(|| substitute(&signature.result, &bound))
        });
        // With a `dyn` argument, several can fit.
        results.reduce(|a, b| a.common(&b).unwrap_or(Type::Dyn)).ok_or_else(|| {
            let given: Vec<String> = arguments.iter().map(ToString::to_string).collect();
            format!("{shown} cannot be applied to ({})", given.join(", "))
        })
    })
}

fn bind(wanted: &Type, given: &Type, bound: &mut Vec<(&'static str, Type)>) -> bool {
    let open = ["dyn", "unknown"].contains(&given.name());
    let allowed = match wanted.name() {
        "dyn" => return true,
        "A" | "B" => true,
        "N" => open || ["double", "int", "uint"].contains(&given.name()),
        "O" => {
            open || [
                "bool",
                "bytes",
                "double",
                "duration",
                "int",
                "string",
                "timestamp",
                "uint",
            ]
            .contains(&given.name())
        }
        name => {
            let Type::Named(_, inner) = wanted else { return false };
            let mut parameters = inner.iter().enumerate();
            return (open || name == given.name())
                && parameters.all(|(index, it)| bind(it, &given.parameter(index), bound));
        }
    };
    match bound.iter_mut().find(|(name, _)| *name == wanted.name()) {
        _ if !allowed => false,
        Some((_, known)) => known.common(given).map(|both| *known = both).is_some(),
        None => {
            bound.push((wanted.name(), given.clone()));
            true
        }
    }
}

fn substitute(result: &Type, bound: &[(&'static str, Type)]) -> Type {
    match (bound.iter().find(|(name, _)| *name == result.name()), result) {
        (Some((_, known)), _) => known.clone(),
        (None, Type::Named(name, inner)) => Type::Named(name, inner.iter().map(|it| substitute(it, bound)).collect()),
        (None, other) => other.clone(),
    }
}
