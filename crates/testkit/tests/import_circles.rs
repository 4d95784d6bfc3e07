//! The top-level modules of each crate import each other in one direction only. Test modules do not
//! count.
#![allow(clippy::panic, clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// For each top-level module, those that it imports, each with a file that does so.
type Imports = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Default)]
struct Source {
    modules: BTreeSet<String>,
    /// The module behind each name that the root imports. Those behind `*` are under that name.
    exported: BTreeMap<String, BTreeSet<String>>,
    /// A top-level module, a name of the root that it uses, and the file that does so.
    uses: Vec<(String, String, String)>,
}

fn tokens(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

/// Each path of the `use` tree that `rest` starts with. An alias is one more segment.
fn paths(rest: &[TokenTree]) -> Vec<Vec<String>> {
    let longer = |tails: Vec<Vec<String>>| {
        tails
            .into_iter()
            .map(|tail| [vec![rest[0].to_string()], tail].concat())
            .collect()
    };
    match rest {
        [
            TokenTree::Ident(_),
            TokenTree::Punct(one),
            TokenTree::Punct(two),
            more @ ..,
        ] if one.as_char() == ':' && two.as_char() == ':' => longer(paths(more)),
        [TokenTree::Ident(_), TokenTree::Ident(word), more @ ..] if word == "as" => {
            longer(paths(more))
        }
        [TokenTree::Ident(name), ..] => vec![vec![name.to_string()]],
        [TokenTree::Punct(star), ..] if star.as_char() == '*' => vec![vec!["*".to_owned()]],
        [TokenTree::Group(list), ..] if list.delimiter() == Delimiter::Brace => {
            let items = tokens(list.stream());
            items
                .split(|token| token.to_string() == ",")
                .flat_map(paths)
                .collect()
        }
        _ => vec![Vec::new()],
    }
}

impl Source {
    /// `folder` holds the files of the modules that `stream` declares, and `place` is its own
    /// module.
    fn read(&mut self, stream: TokenStream, folder: &Path, place: &[String], file: &Path) {
        let tokens = tokens(stream);
        let mut is_test = false;
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let follows_path =
                at > 1 && tokens[at - 2].to_string() + &tokens[at - 1].to_string() == "::";
            match (token, token.to_string().as_str()) {
                (TokenTree::Ident(_), "mod") => {
                    if !is_test {
                        self.read_module(&tokens[at + 1], &tokens[at + 2], folder, place, file);
                    }
                    is_test = false;
                    at += 2;
                }
                (TokenTree::Ident(_), "use") if place.is_empty() => self.export(&tokens[at + 1..]),
                (TokenTree::Ident(_), "crate" | "super") if !follows_path && !is_test => {
                    self.import(&tokens[at..], place, file);
                }
                (TokenTree::Group(group), _) if group.delimiter() == Delimiter::Bracket => {
                    is_test |= group.stream().to_string().replace(' ', "") == "cfg(test)";
                    self.read(group.stream(), folder, place, file);
                }
                (TokenTree::Group(group), _) if is_test => {
                    is_test = group.delimiter() != Delimiter::Brace
                }
                (TokenTree::Group(group), _) => self.read(group.stream(), folder, place, file),
                (_, ";") => is_test = false,
                _ => {}
            }
            at += 1;
        }
    }

    fn read_module(
        &mut self,
        name: &TokenTree,
        body: &TokenTree,
        folder: &Path,
        place: &[String],
        file: &Path,
    ) {
        let (inner, place) = (
            folder.join(name.to_string()),
            [place, &[name.to_string()]].concat(),
        );
        self.modules.insert(place[0].clone());
        if let TokenTree::Group(body) = body {
            return self.read(body.stream(), &inner, &place, file);
        }
        let candidates = [inner.with_extension("rs"), inner.join("mod.rs")];
        let file = candidates.iter().find(|file| file.exists());
        let file = file.unwrap_or_else(|| panic!("{} has no file", inner.display()));
        self.read(
            fs::read_to_string(file).unwrap().parse().unwrap(),
            &inner,
            &place,
            file,
        );
    }

    fn export(&mut self, rest: &[TokenTree]) {
        for mut path in paths(rest) {
            path.retain(|word| word != "self" && word != "crate");
            if let [module, .., name] = &path[..] {
                self.exported
                    .entry(name.clone())
                    .or_default()
                    .insert(module.clone());
            }
        }
    }

    fn import(&mut self, rest: &[TokenTree], place: &[String], file: &Path) {
        let Some(module) = place.first() else { return };
        for path in paths(rest) {
            let ups = path.iter().take_while(|word| *word == "super").count();
            let name = match path.first() {
                Some(start) if start == "crate" => path.get(1),
                _ => path.get(ups).filter(|_| ups == place.len()),
            };
            if let Some(name) = name {
                self.uses
                    .push((module.clone(), name.clone(), file.display().to_string()));
            }
        }
    }

    fn behind(&self, name: &str) -> BTreeSet<String> {
        if name == "*" {
            return self.modules.clone();
        }
        if self.modules.contains(name) {
            return BTreeSet::from([name.to_owned()]);
        }
        let sources = self.exported.get(name).or(self.exported.get("*"));
        sources
            .map(|sources| sources & &self.modules)
            .unwrap_or_default()
    }
}

fn imports(root: &Path) -> Imports {
    let mut source = Source::default();
    source.read(
        fs::read_to_string(root).unwrap().parse().unwrap(),
        root.parent().unwrap(),
        &[],
        root,
    );
    let mut imports = Imports::new();
    for (module, name, file) in &source.uses {
        for other in source
            .behind(name)
            .into_iter()
            .filter(|other| other != module)
        {
            imports
                .entry(module.clone())
                .or_default()
                .entry(other)
                .or_insert(format!("{name} in {file}"));
        }
    }
    imports
}

/// The shortest way from a module back to itself, as the modules that it passes.
fn shortest_circle<'a>(imports: &'a Imports, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut ways, mut seen) = (vec![vec![start]], BTreeSet::new());
    let mut at = 0;
    while let Some(way) = ways.get(at).cloned() {
        for next in imports
            .get(*way.last()?)
            .into_iter()
            .flat_map(BTreeMap::keys)
        {
            if next == start {
                return Some(way);
            }
            if seen.insert(next) {
                ways.push([&way[..], &[next]].concat());
            }
        }
        at += 1;
    }
    None
}

/// One line for each import that is on some module's shortest circle.
fn circles(root: &Path) -> BTreeSet<String> {
    let imports = imports(root);
    let mut lines = BTreeSet::new();
    for circle in imports
        .keys()
        .filter_map(|module| shortest_circle(&imports, module))
    {
        for (from, to) in circle.iter().zip(circle.iter().cycle().skip(1)) {
            lines.insert(format!("{from} -> {to}: {}", imports[*from][*to]));
        }
    }
    lines
}

#[test]
fn no_crate_has_a_circle() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut found = Vec::new();
    for folder in fs::read_dir(crates).unwrap() {
        let source = folder.unwrap().path().join("src");
        for root in ["lib.rs", "main.rs"]
            .map(|name| source.join(name))
            .iter()
            .filter(|it| it.exists())
        {
            found.extend(circles(root));
        }
    }
    let found = found.join("\n").replace(crates.to_str().unwrap(), "crates");
    assert!(found.is_empty(), "these imports make circles:\n{found}");
}

#[test]
fn each_way_to_import_is_seen_and_nothing_else() {
    for (inner, is_circle) in [
        ("use crate::a::A;", true),
        ("use crate::{b::B, a::{self, A}};", true),
        ("use crate::Renamed;", true),
        ("use super::super::Renamed as Mine;", true),
        ("use crate::*;", true),
        ("fn f() { call!(crate::a::f::<u8>()) }", true),
        ("mod deep { use super::super::super::a; }", true),
        ("#[cfg(test)] mod tests {} use crate::a;", true),
        ("#[cfg(test)] mod tests { use crate::a; }", false),
        ("use super::a; pub(crate) use other::a;", false),
        ("use crate::{Foreign, b::a};", false),
        (
            "/// [`crate::a`]\nconst A: &str = \"crate::a\"; // crate::a",
            false,
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("b")).unwrap();
        for (file, text) in [
            (
                "lib.rs",
                "mod a; pub mod b; mod c {} pub use self::a::{A as Renamed}; use other::Foreign;",
            ),
            ("a.rs", "use crate::{b, c};"),
            ("b.rs", "mod inner;"),
            ("b/inner.rs", inner),
        ] {
            fs::write(folder.path().join(file), text).unwrap();
        }
        assert_eq!(
            !circles(&folder.path().join("lib.rs")).is_empty(),
            is_circle,
            "{inner}"
        );
    }
}
