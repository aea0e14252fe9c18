//~ give the spec's field the type `SecretName` or `ServiceAccountName`
async fn connect(site: &kubewright::Site, pass: &kubewright::Pass<()>, from_the_spec: &String) {
    _ = site.connect(pass, from_the_spec).await;
}
