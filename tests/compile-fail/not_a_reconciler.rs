//~ `Sites` is not a reconciler
//~ add `impl Reconciler for Sites`
struct Sites;

fn register(operator: kubewright::Operator) -> kubewright::Operator {
    operator.controller("site", |_| Sites)
}
