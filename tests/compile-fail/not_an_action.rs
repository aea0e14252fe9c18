//~ `Export` is not an action
//~ add `impl Action for Export`
struct Export;

fn export<T>(actions: &kubewright::Actions, pass: &kubewright::Pass<T>) {
    actions.declare(pass, "export", Export);
}
