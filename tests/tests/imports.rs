//! No crate has a circle of imports between its files.
//!
//! A file depends on the file that defines each item it names, through any re-exports. `mod` and
//! `pub use` are no dependencies themselves, and test code is left out. Method calls are not
//! followed, since that would need their types.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, UseTree, Visibility};

const CRATES_WITH_KNOWN_CIRCLES: [&str; 5] =
    ["golden-images/helper", "golden-images/windows", "manager/deskgate", "manager/gate", "manager/vm"];

/// The segments of a path, such as `crate::theme::palette`.
type Segments = Vec<String>;
/// For each file, the files that it depends on, each with one of the names that it takes from there.
type Graph = BTreeMap<PathBuf, BTreeMap<PathBuf, String>>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// The folder that holds the files of its child modules.
    folder: PathBuf,
    defined: BTreeSet<String>,
    imported: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    mentioned: Vec<Segments>,
}

/// The modules of one crate, by their path from its root.
#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
    reading: Segments,
}

enum Target {
    Module(Segments),
    ItemIn(Segments),
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|condition| condition.parse_args::<syn::Ident>().is_ok_and(|word| word == "test"))
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

fn parse(file: &Path) -> syn::File {
    let source = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    syn::parse_file(&source).unwrap_or_else(|error| panic!("{file:?}: {error}"))
}

impl Crate {
    fn read(root: &Path) -> Self {
        let mut read = Self::default();
        read.read_module(root.into(), root.with_file_name(""), &parse(root).items);
        read
    }

    fn read_module(&mut self, file: PathBuf, folder: PathBuf, items: &[Item]) {
        self.modules.insert(self.reading.clone(), Module { file, folder, ..Module::default() });
        items.iter().for_each(|item| self.visit_item(item));
    }

    fn module(&mut self) -> &mut Module {
        self.modules.get_mut(&self.reading).unwrap()
    }

    fn read_use(&mut self, tree: &UseTree, mut path: Segments, is_re_export: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.read_use(&step.tree, path, is_re_export);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.read_use(tree, path.clone(), is_re_export));
            }
            UseTree::Glob(_) => return self.module().globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        self.module().mentioned.extend((!is_re_export).then(|| path.clone()));
        self.module().imported.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }

    /// Finds paths where syn does not: in macros, and in attributes, whose strings may hold them too.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let mut marks = String::new();
        for token in tokens {
            match &token {
                TokenTree::Punct(mark) => {
                    marks.push(mark.as_char());
                    continue;
                }
                TokenTree::Group(group) => self.read_tokens(group.stream()),
                TokenTree::Ident(_) if marks == "." => {}
                TokenTree::Ident(name) => match self.module().mentioned.last_mut() {
                    Some(path) if marks == "::" => path.push(name.to_string()),
                    _ => self.module().mentioned.push(vec![name.to_string()]),
                },
                TokenTree::Literal(literal) => {
                    let text = literal.to_string();
                    if marks == "=" && text.contains("::") {
                        self.read_tokens(text.trim_matches('"').parse().unwrap_or_default());
                    }
                }
            }
            marks.clear();
        }
    }

    /// `None` for what lies outside the crate, and for local variables.
    fn resolve(&self, from: &Segments, path: &[String], asked: &mut BTreeSet<Segments>) -> Option<Target> {
        let mut at = from.clone();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => at.clear(),
                "super" => _ = at.pop(),
                "self" => {}
                _ => match self.look_up(&at, name, index + 1 < path.len(), asked)? {
                    Target::Module(module) => at = module,
                    item => return Some(item),
                },
            }
        }
        Some(Target::Module(at))
    }

    /// A function may have its module's name, so `is_prefix` says which is meant. `asked` holds the
    /// look-ups under way, since globs can lead back to where they began.
    fn look_up(
        &self,
        at: &Segments,
        name: &str,
        is_prefix: bool,
        asked: &mut BTreeSet<Segments>,
    ) -> Option<Target> {
        let (module, full) = (&self.modules[at], [&at[..], &[name.into()]].concat());
        let child = self.modules.contains_key(&full).then(|| Target::Module(full.clone()));
        if (is_prefix && child.is_some()) || !asked.insert(full.clone()) {
            return child;
        }
        let found = match module.imported.get(name) {
            Some(path) => self.resolve(at, path, asked),
            None if module.defined.contains(name) => Some(Target::ItemIn(at.clone())),
            None => child.or_else(|| {
                module.globs.iter().find_map(|glob| match self.resolve(at, glob, asked)? {
                    Target::Module(other) => self.look_up(&other, name, is_prefix, asked),
                    Target::ItemIn(_) => None,
                })
            }),
        };
        asked.remove(&full);
        found
    }

    fn graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (at, module) in &self.modules {
            let edges = graph.entry(module.file.clone()).or_default();
            for path in module.mentioned.iter().chain(&module.globs).collect::<BTreeSet<_>>() {
                if let Some(Target::ItemIn(other)) = self.resolve(at, path, &mut BTreeSet::new()) {
                    edges.entry(self.modules[&other].file.clone()).or_insert(path.join("::"));
                }
            }
            edges.remove(&module.file);
        }
        graph
    }
}

impl Visit<'_> for Crate {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Mod(item) => (&item.attrs, None),
            Item::Use(item) => (&item.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if !is_test_only(attributes) {
            self.module().defined.extend(name.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_test_only(&function.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, child: &syn::ItemMod) {
        let (file, folder) = (self.module().file.clone(), self.module().folder.join(child.ident.to_string()));
        self.reading.push(child.ident.to_string());
        if let Some((_, items)) = &child.content {
            self.read_module(file, folder, items);
        } else {
            let usual = Some(folder.with_extension("rs")).filter(|file| file.exists());
            let named = path_attribute(&child.attrs).map(|path| file.with_file_name(path));
            let file = named.or(usual).unwrap_or_else(|| folder.join("mod.rs"));
            self.read_module(file.clone(), folder, &parse(&file).items);
        }
        self.reading.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.read_use(&item.tree, Vec::new(), !matches!(item.vis, Visibility::Inherited));
    }

    /// A macro such as `named_enum!` defines the name that stands before a pair of braces.
    fn visit_item_macro(&mut self, item: &syn::ItemMacro) {
        for pair in item.mac.tokens.clone().into_iter().collect::<Vec<_>>().windows(2) {
            if let [TokenTree::Ident(name), TokenTree::Group(body)] = pair
                && body.delimiter() == Delimiter::Brace
            {
                self.module().defined.insert(name.to_string());
            }
        }
        visit::visit_item_macro(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.module().mentioned.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.read_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.read_tokens(list.tokens.clone());
    }
}

fn shortest_circle<'a>(graph: &'a Graph, start: &'a PathBuf) -> Option<Vec<&'a PathBuf>> {
    let (mut routes, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(route) = routes.pop_front() {
        for next in graph[*route.last()?].keys().filter(|next| seen.insert(*next)) {
            if next == start {
                return Some(route);
            }
            routes.push_back([&route[..], &[next]].concat());
        }
    }
    None
}

/// The shortest circle through each file that is on one, as `a.rs (b::Name) -> b.rs (a::Name) -> a.rs`.
fn circles(root: &Path) -> BTreeSet<String> {
    let graph = Crate::read(root).graph();
    let name = |file: &Path| file.strip_prefix(root.parent().unwrap()).unwrap().display().to_string();
    let describe = |mut circle: Vec<&PathBuf>| {
        let first = (0..circle.len()).min_by_key(|index| circle[*index]).unwrap();
        circle.rotate_left(first);
        let steps = circle.iter().zip(circle.iter().cycle().skip(1));
        let steps = steps.map(|(from, to)| format!("{} ({}) -> ", name(from), graph[*from][*to]));
        steps.chain([name(circle[0])]).collect()
    };
    graph.keys().filter_map(|file| shortest_circle(&graph, file)).map(describe).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn manifest(folder: &Path) -> toml::Value {
    toml::from_str(&std::fs::read_to_string(folder.join("Cargo.toml")).unwrap()).unwrap()
}

fn members(workspace: &Path) -> Vec<PathBuf> {
    let folders = |member: &str| match member.strip_suffix("/*") {
        Some(parent) => entries(&workspace.join(parent)).filter(|path| path.is_dir()).collect(),
        None => vec![workspace.join(member)],
    };
    let listed = &manifest(workspace)["workspace"]["members"];
    listed.as_array().unwrap().iter().flat_map(|member| folders(member.as_str().unwrap())).collect()
}

/// The first file of a crate's library and of each of its programs.
fn roots(folder: &Path) -> BTreeSet<PathBuf> {
    let manifest = manifest(folder);
    let programs = manifest.get("bin").and_then(toml::Value::as_array).into_iter().flatten();
    let declared = programs.filter_map(|program| program.get("path")?.as_str());
    let paths = declared.chain(["src/lib.rs", "src/main.rs"]).map(|path| folder.join(path));
    paths.filter(|path| path.exists()).collect()
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut found = Vec::new();
    for folder in members(workspace) {
        if CRATES_WITH_KNOWN_CIRCLES.iter().any(|name| folder.ends_with(name)) {
            continue;
        }
        let (name, roots) = (folder.strip_prefix(workspace).unwrap().display(), roots(&folder));
        assert!(!roots.is_empty(), "{name} has neither a library nor a program");
        found.extend(roots.iter().flat_map(|root| circles(root)).map(|circle| format!("{name}: {circle}")));
    }
    found.sort();
    assert!(found.is_empty(), "these files import each other:\n{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_through_re_exports_parents_and_macros_but_not_through_tests() {
    let circles_with = |b: &str| {
        let folder = tempfile::tempdir().unwrap();
        let lib = "mod a; mod b; pub use a::*; pub use b::B; fn top() -> B { B }";
        for (name, source) in [("lib.rs", lib), ("a.rs", "pub struct A(crate::B);"), ("b.rs", b)] {
            std::fs::write(folder.path().join(name), source).unwrap();
        }
        Vec::from_iter(circles(&folder.path().join("lib.rs")))
    };
    for (rest, expected) in [
        ("", None),
        ("#[cfg(test)] mod tests { use crate::A; }", None),
        ("use crate::A;", Some("a.rs (crate::B) -> b.rs (crate::A) -> a.rs")),
        ("use super::*; fn f(_: A) {}", Some("a.rs (crate::B) -> b.rs (A) -> a.rs")),
        ("use crate::a; fn f() { vec![a::A]; }", Some("a.rs (crate::B) -> b.rs (a::A) -> a.rs")),
        ("#[serde(with = \"crate::top\")] struct C;", Some("b.rs (crate::top) -> lib.rs (B) -> b.rs")),
    ] {
        assert_eq!(circles_with(&format!("pub struct B; {rest}")), Vec::from_iter(expected), "{rest}");
    }
}
