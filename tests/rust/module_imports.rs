//! The modules of each directory of `src/` have no import cycle.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// The source text of each module of one directory, by name. That of a subdirectory is its `mod.rs`.
type Modules = BTreeMap<String, String>;

/// The identifiers that follow `prefix` in the code of `source`: one, or all of a braced list.
fn list_imported_names(source: &str, prefix: &str) -> Vec<String> {
    let lines = source.lines().take_while(|&line| line != "mod tests {");
    let code =
        lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" ");
    let mut names = Vec::new();
    for path in code.split(prefix).skip(1) {
        let statement = path.split(';').next().unwrap_or_default();
        let identifiers =
            statement.split(|character: char| !character.is_alphanumeric() && character != '_');
        let name_count = if path.starts_with('{') { usize::MAX } else { 1 };
        names.extend(identifiers.take(name_count).map(String::from));
    }
    names
}

/// The modules that are on an import cycle or import from one. `parent` is their parent's path.
fn find_cyclic_modules(modules: &Modules, parent: &str) -> Vec<String> {
    let mut imports = BTreeMap::new();
    for (name, source) in modules {
        let mut imported = ["super::", &format!("{parent}::")]
            .map(|prefix| list_imported_names(source, prefix))
            .concat();
        imported.retain(|other| other != name);
        imports.insert(name.clone(), imported);
    }
    // A topological sort, which leaves the cycles.
    while let Some((name, _)) = imports
        .iter()
        .find(|(_, imported)| !imported.iter().any(|other| imports.contains_key(other)))
    {
        imports.remove(&name.clone());
    }
    imports.into_keys().collect()
}

fn assert_no_import_cycle(directory: &Path, parent: &str) {
    let mut modules = Modules::new();
    for entry in fs::read_dir(directory).unwrap() {
        let mut path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        if path.is_dir() {
            assert_no_import_cycle(&path, &format!("{parent}::{name}"));
            path.push("mod.rs");
        }
        if path.extension().is_some_and(|extension| extension == "rs") {
            modules.insert(name, fs::read_to_string(path).unwrap());
        }
    }
    let cyclic_modules = find_cyclic_modules(&modules, parent);
    assert!(cyclic_modules.is_empty(), "import cycle in {parent}, among {cyclic_modules:?}");
}

#[test]
fn sibling_modules_have_no_import_cycle() {
    assert_no_import_cycle(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "crate");
}

#[test]
fn cycle_is_found_through_every_form_of_import() {
    let modules = [
        ("braced", "use super::{leaf, inline::Item};"),
        ("inline", "fn run() { super::absolute::run(); }"),
        ("absolute", "use crate::parent::braced::Item;"),
        ("leaf", "/// See [`super::braced`]."),
    ];
    let modules = modules.map(|(name, source)| (name.into(), source.into())).into();
    assert_eq!(find_cyclic_modules(&modules, "crate::parent"), ["absolute", "braced", "inline"]);
}
