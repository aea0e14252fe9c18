abort("Generate from the root of the repository, without naming template/: cargo generate --git URL --name my-operator");
