//~ does not have the signature of `reconcile`
//~ pass `Self::cleanup`
fn declare<R: kubewright::Reconciler>(setup: &mut kubewright::Setup<R>) {
    setup.finalizer("storage", "cleanup");
}
